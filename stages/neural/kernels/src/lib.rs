//! Fused f32 CPU kernels for the decoder.
