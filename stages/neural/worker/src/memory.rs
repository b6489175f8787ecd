//! Fitting a job into memory: refusing a model that cannot fit, and sizing its micro-batches.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use waymark_kind::Job;
use waymark_neural::{Architecture, Config};

use crate::cuda;
use crate::runtime::Placement;

/// What libtorch's allocators for CUDA and for the CPU say when they fail.
const OUT_OF_MEMORY: [&str; 3] =
    ["out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "can't allocate memory"];
/// The bytes of a trained parameter: itself, its gradient, and AdamW's two moments, all in f32.
pub const TRAINED: u64 = 16;
/// The tokens of a micro-batch on a CPU, which is no faster for more.
const ON_CPU: u64 = 4096;
/// The most on a GPU, likewise.
const ON_GPU: u64 = 1 << 18;

/// The parameters of a decoder's matrices.
fn parameters(config: &Config) -> u64 {
    let [vocabulary, width, layers, heads, kv_heads, head_size, ffn] = [
        config.vocabulary,
        config.width,
        config.layers,
        config.heads,
        config.kv_heads,
        config.head_size,
        config.ffn,
    ]
    .map(|size| size as f64);
    let experts = if config.architecture == Architecture::Mixtral { config.experts } else { 1 };
    let layer = width * (2.0 * (heads + kv_heads) * head_size + 3.0 * ffn * experts as f64);
    (layers * layer + vocabulary * width * if config.tie_embeddings { 1.0 } else { 2.0 }) as u64
}

/// Fails if a decoder of `config` cannot fit at `bytes` a parameter, before any is allocated.
pub fn require(config: &Config, bytes: u64, placement: Placement) -> Result<()> {
    let (room, whose) = match placement.device.is_cuda() {
        true => (cuda::free_memory(placement.device).unwrap_or(u64::MAX), "the GPU has free"),
        false => (machine_memory(), "this machine allows"),
    };
    let count = parameters(config);
    let needed = count.saturating_mul(bytes);
    ensure!(
        needed <= room,
        "the model is too large: its {:.1} million parameters need {}, and {whose} {}",
        count as f64 / 1e6,
        ByteSize(needed),
        ByteSize(room)
    );
    Ok(())
}

/// The machine's memory and swap, or the process's own limit if that is less.
fn machine_memory() -> u64 {
    use rustix::process::{Resource, getrlimit};
    let machine = rustix::system::sysinfo();
    let all = (machine.totalram as u64 + machine.totalswap as u64) * u64::from(machine.mem_unit);
    [Resource::Data, Resource::As]
        .into_iter()
        .filter_map(|limit| getrlimit(limit).current)
        .fold(all, u64::min)
}

/// The rows to hold at once. It is halved whenever memory runs out.
pub struct MicroBatch<'a> {
    rows: Cell<usize>,
    job: &'a Job,
}

impl<'a> MicroBatch<'a> {
    pub fn new(rows: usize, job: &'a Job) -> Self {
        Self { rows: rows.into(), job }
    }

    /// For training on rows of `length` tokens, unless the stage has `asked` for a number. The
    /// weights and the optimiser's moments must be on the device already.
    pub fn to_train(
        config: &Config,
        placement: Placement,
        asked: Option<u32>,
        length: usize,
        job: &'a Job,
    ) -> Self {
        let Placement { device, kind } = placement;
        if let Some(rows) = asked {
            return Self::new(rows as usize, job);
        } else if !device.is_cuda() {
            return Self::new((ON_CPU as usize / length).max(1), job);
        }
        // Half is left for the gradient, and for what the estimate misses.
        let free = cuda::free_memory(device).unwrap_or(u64::MAX);
        let tokens = (free / 2 / activations(config, kind)).min(ON_GPU);
        // A power of two, so that small changes in the free memory do not change the rounding.
        let rows = 1 << (tokens as usize / length).max(1).ilog2();
        job.note("micro_batch", rows.to_string());
        Self::new(rows, job)
    }

    /// Does `work` with the number of rows, again with half as many if it runs out of memory.
    /// `most` is the rows that there are. `work` must change nothing that a second try would see.
    pub fn fit<T>(&self, most: usize, mut work: impl FnMut(usize) -> Result<T>) -> Result<T> {
        loop {
            // `tch` reports a failed operation by a panic.
            match catch_unwind(AssertUnwindSafe(|| work(self.rows.get()))) {
                Ok(Err(error)) if is_out_of_memory(&format!("{error:#}")) => {}
                Err(panic)
                    if panic
                        .downcast_ref::<String>()
                        .is_some_and(|text| is_out_of_memory(text)) => {}
                Ok(done) => return done,
                Err(panic) => resume_unwind(panic),
            }
            let rows = self.rows.get().min(most);
            ensure!(
                rows > 1,
                "one row at a time does not fit; use shorter rows, a smaller model, or more memory"
            );
            self.rows.set(rows / 2);
            self.job.warn(format!(
                "it ran out of memory with {rows} rows at a time, and goes on with {}",
                rows / 2
            ));
        }
    }
}

fn is_out_of_memory(message: &str) -> bool {
    OUT_OF_MEMORY.iter().any(|words| message.contains(words))
}

/// About the bytes that the backward pass keeps of one token, with products in `kind`.
fn activations(config: &Config, kind: tch::Kind) -> u64 {
    let Config { vocabulary, width, layers, heads, kv_heads, head_size, ffn, .. } = *config;
    let routed = config.architecture == Architecture::Mixtral;
    let products = (4 * heads + 4 * kv_heads) * head_size
        + 4 * ffn * if routed { config.experts_per_token } else { 1 };
    (layers * (24 * width + kind.elt_size_in_bytes() as i64 * products) + 16 * vocabulary) as u64
}
