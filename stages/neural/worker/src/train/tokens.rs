//! A tokenised corpus in a memory-mapped file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use waymark_neural::{Loss, Tokenizer, samples};

/// Marks a stored token that the loss is taken on.
const SCORED: u32 = 1 << 31;
/// The samples whose tokens are held at once.
const ENCODED_AT_ONCE: usize = 1024;

/// The tokens of a corpus. Memory holds only where each sample starts.
pub struct Tokens {
    file: Mmap,
    /// The first token of each sample, and then the total.
    starts: Vec<usize>,
    /// How many tokens stand for text outside the vocabulary.
    pub(super) unknown: usize,
}

impl Tokens {
    /// Tokenises the table `corpus` into the new file `scratch`.
    pub fn encode(
        corpus: &Path,
        tokenizer: &Tokenizer,
        loss: Loss,
        scratch: &Path,
    ) -> Result<Self> {
        let cannot_write = || format!("cannot write {}", scratch.display());
        let mut file = BufWriter::new(File::create(scratch).with_context(cannot_write)?);
        let (mut starts, mut total, mut unknown) = (vec![0], 0, 0);
        let unknown_token = tokenizer.unknown();
        for batch in samples(corpus, loss == Loss::Answer)? {
            for samples in batch?.chunks(ENCODED_AT_ONCE) {
                for (tokens, prompt) in tokenizer.encode_samples(samples)? {
                    for (position, &token) in tokens.iter().enumerate() {
                        let scored = loss == Loss::All || position >= prompt;
                        let stored = if scored { token | SCORED } else { token };
                        file.write_all(&stored.to_ne_bytes()).with_context(cannot_write)?;
                        unknown += usize::from(Some(token) == unknown_token);
                    }
                    total += tokens.len();
                    starts.push(total);
                }
            }
        }
        ensure!(total > 0, "it has no samples");
        file.flush().with_context(cannot_write)?;
        // SAFETY: the file is in this job's own scratch folder, and is not written to again.
        let file = unsafe { Mmap::map(&File::open(scratch)?)? };
        Ok(Self { file, starts, unknown })
    }

    pub(super) fn samples(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn total(&self) -> usize {
        self.starts[self.samples()]
    }

    pub(super) fn length(&self, sample: usize) -> usize {
        self.starts[sample + 1] - self.starts[sample]
    }

    /// Each token of a sample, and whether the loss is taken on it.
    pub(super) fn sample(&self, sample: usize) -> impl Iterator<Item = (u32, bool)> {
        let stored = &self.file.as_chunks().0[self.starts[sample]..self.starts[sample + 1]];
        let stored = stored.iter().map(|bytes| u32::from_ne_bytes(*bytes));
        stored.map(|token| (token & !SCORED, token & SCORED != 0))
    }
}
