//! Next-token training through `waymark-kernels`, which is the usual way on a CPU.

use std::cell::RefCell;
use std::ops::Range;

use anyhow::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tch::{Device, Kind, Tensor};
use waymark_decoder::Dropout;
use waymark_kernels::{Losses, Network, Part, Regularisation};
use waymark_kind::Job;

use super::Batch;
use crate::floats::{borrow, borrow_mut};
use crate::model::Decoder;

/// The most that the gradients of threads on idle cores may take. Each has a copy.
const SPARE_GRADIENT_BYTES: usize = 1 << 30;

/// The kernels, set up for one decoder whose weights are all trained.
pub struct Fused<'a> {
    job: &'a Job,
    /// The floats in the gradient.
    size: usize,
    /// A part ends with the sequence that brings it to this many tokens, or with its batch.
    part_tokens: usize,
    /// The threads, while the job has more than it started with.
    pool: RefCell<Option<ThreadPool>>,
}

impl<'a> Fused<'a> {
    pub fn new(decoder: &Decoder, job: &'a Job) -> Self {
        let part_tokens = match decoder.spec.experts {
            // The load-balancing loss is taken over a whole micro-batch.
            Some(_) => usize::MAX,
            // Few tokens keep the activations in the cache, but each part reads all the weights.
            None => decoder.spec.width.clamp(120, 1024),
        };
        let size = decoder.parameters.iter().map(|(_, tensor)| tensor.numel()).sum();
        Self { job, size, part_tokens, pool: None.into() }
    }

    /// The losses of `batches`, summed over their targets.
    pub fn losses(&self, decoder: &Decoder, batches: &[Batch]) -> Result<Losses> {
        let parts =
            Vec::from_iter(batches.iter().flat_map(|own| self.parts(own)).map(|(part, _)| part));
        self.with_network(decoder, |network| network.losses(&parts))
    }

    /// The losses, and the flat gradient of their sum under `weights`. `dropout` is that of each
    /// batch, or none at all.
    pub fn learn(
        &self,
        decoder: &Decoder,
        batches: &[Batch],
        weights: Losses,
        dropout: &[Dropout],
        label_smoothing: f64,
    ) -> Result<(Losses, Tensor)> {
        let (mut parts, mut each) = (Vec::new(), Vec::new());
        for (index, batch) in batches.iter().enumerate() {
            for (part, places) in self.parts(batch) {
                parts.push(part);
                each.extend(dropout.get(index).map(|Dropout { rate, token_keys }| {
                    let own = places.into_iter().flat_map(|range| &token_keys[range]);
                    Dropout { rate: *rate, token_keys: own.copied().collect() }
                }));
            }
        }
        let regularisation = Regularisation { label_smoothing, dropout: each };
        let mut gradient = Tensor::zeros(self.size as i64, (Kind::Float, Device::Cpu));
        // SAFETY: the tensor is new, and has no other handle.
        let values = unsafe { borrow_mut(&mut gradient) };
        let learn = |network: Network| network.learn_with(&parts, weights, &regularisation, values);
        Ok((self.with_network(decoder, learn)?, gradient))
    }

    /// Does `work` on as many cores as the job has now. Their number changes no bit of the result.
    fn with_network(
        &self,
        decoder: &Decoder,
        work: impl FnOnce(Network) -> Losses + Send,
    ) -> Result<Losses> {
        let (own, mut pool) = (self.job.threads(), self.pool.borrow_mut());
        let cores =
            self.job.cores().min(own + SPARE_GRADIENT_BYTES / (self.size * size_of::<f32>()));
        if cores != pool.as_ref().map_or(own, ThreadPool::current_num_threads) {
            eprintln!("threads in use: {cores}");
            *pool = (cores != own)
                .then(|| ThreadPoolBuilder::new().num_threads(cores).build())
                .transpose()?;
        }
        // SAFETY: the slices end with this call, in which only the kernels run.
        let named =
            decoder.parameters.iter().map(|(name, tensor)| (&**name, unsafe { borrow(tensor) }));
        let (named, spec) = (Vec::from_iter(named), &decoder.spec);
        let work = || work(Network::of(spec, &named));
        Ok(match &*pool {
            Some(pool) => pool.install(work),
            None => work(),
        })
    }

    /// The sequences that attention stays within, without their padding, grouped into parts. Each
    /// part comes with the places of its tokens in `batch`.
    fn parts(&self, batch: &Batch) -> Vec<(Part, Vec<Range<usize>>)> {
        let (mut parts, mut next) = (Vec::<(Part, Vec<_>)>::new(), 0);
        let mut targets = batch.scored.iter().zip(&batch.targets).peekable();
        let together = |a: &i64, b: &i64| a == b || (!batch.isolated && *b != 0);
        let rows = batch.segments.chunks(batch.segments.len() / batch.rows);
        for sequence in rows.flat_map(|row| row.chunk_by(together)) {
            let from = next;
            next += sequence.len();
            if sequence[0] == 0 {
                continue;
            }
            if parts.last().is_none_or(|(part, _)| part.tokens.len() >= self.part_tokens) {
                parts.push(Default::default());
            }
            let last = parts.len() - 1;
            let (part, places) = &mut parts[last];
            let to = part.tokens.len();
            while let Some((at, target)) = targets.next_if(|(at, _)| (**at as usize) < next) {
                part.targets.push((*at as usize - from + to, *target as usize));
            }
            part.tokens.extend(batch.tokens[from..next].iter().map(|token| *token as usize));
            part.sequences.push(to..part.tokens.len());
            places.push(from..next);
        }
        parts.retain(|(part, _)| !part.targets.is_empty());
        parts
    }
}
