//! Setting the process up for a job: its device, threads, allocator and random numbers.

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tch::Kind;
use waymark_kind::Job;
use waymark_neural::{Device, Precision};

use crate::cuda;

/// Where a model computes, and in what type.
#[derive(Debug, Clone, Copy)]
pub struct Placement {
    /// Where its tensors are.
    pub device: tch::Device,
    /// The type of its matrix products.
    pub kind: Kind,
}

impl Placement {
    /// The CPU, in f32.
    pub const CPU: Self = Self { device: tch::Device::Cpu, kind: Kind::Float };
}

/// The error of arithmetic that has overflowed. It says in what.
#[derive(Debug)]
pub struct NotFinite(pub String);

impl std::fmt::Display for NotFinite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Sets libtorch up for `job`.
pub fn start(job: &Job, device: Device, precision: Precision) -> Result<Placement> {
    keep_freed_memory();
    cuda::avoid_cudnn_attention();
    job.note("libtorch", option_env!("WAYMARK_LIBTORCH").unwrap_or("unknown"));
    job.note("instruction_set", waymark_kernels::instruction_set());
    tch::set_num_threads(job.threads().max(1).try_into()?);
    let device = match device {
        Device::Cpu => tch::Device::Cpu,
        Device::Cuda => {
            ensure!(
                cuda::is_built_in(),
                "`device: cuda` needs a libtorch built with CUDA, and this one is for the CPU; \
                 set LIBTORCH to a CUDA build and build again, or use `device: cpu`"
            );
            ensure!(
                tch::Cuda::is_available(),
                "`device: cuda` finds no GPU that this libtorch can use; see whether `nvidia-smi` shows one, with a driver as new as libtorch's CUDA, or use `device: cpu`"
            );
            job.ran_on("cuda");
            tch::Device::Cuda(0)
        }
    };
    let kind = match precision {
        Precision::F32 => Kind::Float,
        Precision::Bf16 => Kind::BFloat16,
    };
    Ok(Placement { device, kind })
}

/// Each step frees its activations and asks for them again. Left alone, glibc hands those pages
/// back to the kernel, which must then fault in and clear every one of them.
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these calls set thresholds of the allocator, under its own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
    }
}

/// What random numbers are drawn for.
#[derive(Debug, Clone, Copy)]
pub enum Draw {
    /// New weights.
    Weights,
    /// The order of the data in this epoch.
    Order(u32),
    /// The tokens of this row of a table of prompts, in this sample.
    Sample(usize, u32),
    /// The tokens of this row of a table of prompts, in this epoch of PPO.
    Rollout(usize, u32),
    /// The order of this step's rollouts, in this pass over them.
    Minibatches(usize, u32),
}

/// The generator of one draw. No draw depends on an earlier one, so a resumed run has no
/// generator to restore, and a sample does not depend on the others in its batch.
pub fn generator(seed: u64, draw: Draw) -> ChaCha8Rng {
    let words = match draw {
        Draw::Weights => [seed, 0, 0, 0],
        Draw::Order(epoch) => [seed, 1, epoch.into(), 0],
        Draw::Sample(row, sample) => [seed, 2, row as u64, sample.into()],
        Draw::Rollout(row, epoch) => [seed, 3, row as u64, epoch.into()],
        Draw::Minibatches(step, pass) => [seed, 4, step as u64, pass.into()],
    };
    let bytes = words.map(u64::to_le_bytes);
    ChaCha8Rng::from_seed(std::array::from_fn(|index| bytes[index / 8][index % 8]))
}
