//! A tensor's memory as a slice, for the kernels.
//!
//! Tensors can share storage, which the borrow checker cannot see. So a slice must not be held
//! across a write through another handle to the same tensor.

use std::ptr::NonNull;

use tch::{Device, Kind, Tensor};

/// The elements of a contiguous f32 tensor on the CPU.
pub fn floats(tensor: &Tensor) -> &[f32] {
    // SAFETY: the tensor keeps its storage alive, and `start` checks the type and layout.
    unsafe { std::slice::from_raw_parts(start(tensor), tensor.numel()) }
}

/// The same, to write to.
pub fn floats_mut(tensor: &mut Tensor) -> &mut [f32] {
    // SAFETY: as in `floats`.
    unsafe { std::slice::from_raw_parts_mut(start(tensor), tensor.numel()) }
}

fn start(tensor: &Tensor) -> *mut f32 {
    let plain = tensor.kind() == Kind::Float && tensor.device() == Device::Cpu;
    assert!(plain && tensor.is_contiguous());
    // An empty tensor, such as an idle expert's, has no storage.
    NonNull::new(tensor.data_ptr().cast()).unwrap_or(NonNull::dangling()).as_ptr()
}
