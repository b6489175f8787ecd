//! The keys and values of the positions that a decoder has already read.

use tch::Tensor;

use super::Decoder;

/// A key-value cache with room for a fixed number of positions.
pub struct Cache {
    /// For each layer, keys and values of [rows, kv_heads, capacity, head_size].
    layers: Vec<[Tensor; 2]>,
    pub(super) length: i64,
}

impl Cache {
    /// An empty cache.
    pub fn new(decoder: &Decoder, rows: usize, capacity: usize) -> Self {
        let (config, placement, rows) = (&decoder.config, decoder.placement, rows as i64);
        let shape = [rows, config.kv_heads, capacity as i64, config.head_size];
        let buffer = || Tensor::empty(shape, (placement.kind, placement.device));
        Self { layers: (0..config.layers).map(|_| [buffer(), buffer()]).collect(), length: 0 }
    }

    /// Adds a layer's new keys and values, and gives all that it has.
    pub(super) fn extend(&self, layer: usize, new: [Tensor; 2]) -> [Tensor; 2] {
        let added = new[0].size()[2];
        [0, 1].map(|index| {
            let buffer = &self.layers[layer][index];
            buffer.narrow(2, self.length, added).copy_(&new[index]);
            buffer.narrow(2, 0, self.length + added)
        })
    }
}
