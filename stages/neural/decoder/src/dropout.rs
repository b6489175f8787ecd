//! Dropout whose mask is a hash of each activation's place.
//!
//! No generator is advanced. So every back end drops the same activations, however a batch is cut
//! up between threads or micro-batches, and a resumed run has nothing to restore.

/// The dropout of one forward pass.
#[derive(Debug, Clone)]
pub struct Dropout {
    /// The share of activations that are set to zero. It is less than 1.
    pub rate: f64,
    /// For each token of the pass, the [`hash`](Self::hash) of where in training it is.
    pub token_keys: Vec<u32>,
}

impl Dropout {
    /// The rounds of [`Self::mix`]: a right shift to XOR with, and then a factor. The factors are
    /// below 2^31, so that a back end with only signed 64-bit integers cannot overflow.
    pub const ROUNDS: [(u32, u32); 3] = [(16, 0x21f0_aaad), (15, 0x735a_2d97), (15, 1)];

    /// A permutation of 32-bit numbers in which each bit of `value` changes about half of all.
    #[inline(always)]
    pub fn mix(mut value: u32) -> u32 {
        for (shift, factor) in Self::ROUNDS {
            value = (value ^ (value >> shift)).wrapping_mul(factor);
        }
        value
    }

    /// A key for a list of numbers.
    pub fn hash(words: &[u32]) -> u32 {
        words.iter().fold(0, |key, word| Self::mix(key.wrapping_add(0x9e37_79b9) ^ word))
    }

    /// The key of each of the `width` columns at `site`.
    pub fn column_keys(site: usize, width: usize) -> Vec<u32> {
        (0..width as u32).map(|column| Self::hash(&[site as u32, column])).collect()
    }

    /// An activation is kept if the mix of its token's key XOR its column's is at least this.
    pub fn threshold(&self) -> u32 {
        (self.rate * 2f64.powi(32)) as u32
    }

    /// What a kept activation is multiplied by, so that the mean stays the same.
    pub fn scale(&self) -> f32 {
        (1.0 - self.rate).recip() as f32
    }
}
