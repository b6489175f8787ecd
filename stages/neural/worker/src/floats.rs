//! Passing floats between libtorch's tensors and the kernels' slices.

use std::ptr::NonNull;

use tch::{Device, Kind, Tensor};

/// A copy of a tensor's elements, in row-major order.
pub fn to_vec(tensor: &Tensor) -> Vec<f32> {
    let mut values = vec![0.0; tensor.numel()];
    copy_to(tensor, &mut values);
    values
}

/// The same, into `values`.
pub fn copy_to(tensor: &Tensor, values: &mut [f32]) {
    assert_eq!(tensor.numel(), values.len());
    if !values.is_empty() {
        tensor.to_kind(Kind::Float).copy_data(values, values.len());
    }
}

/// A copy of `values`, in rows of `columns`.
pub fn to_tensor(values: &[f32], columns: usize) -> Tensor {
    Tensor::from_slice(values).view([(values.len() / columns) as i64, columns as i64])
}

/// The elements of a contiguous f32 tensor on the CPU, with no copy.
///
/// # Safety
/// Tensors can share storage, which the borrow checker cannot see. While the slice lives, nothing
/// may write to its storage, resize it or free it through another handle.
pub unsafe fn borrow(tensor: &Tensor) -> &[f32] {
    // SAFETY: the caller's promise, and `start` checks the type and layout.
    unsafe { std::slice::from_raw_parts(start(tensor), tensor.numel()) }
}

/// The same, to write to.
///
/// # Safety
/// As for [`borrow`], and nothing may read the storage through another handle either.
pub unsafe fn borrow_mut(tensor: &mut Tensor) -> &mut [f32] {
    // SAFETY: as in `borrow`.
    unsafe { std::slice::from_raw_parts_mut(start(tensor), tensor.numel()) }
}

fn start(tensor: &Tensor) -> *mut f32 {
    let plain = tensor.kind() == Kind::Float && tensor.device() == Device::Cpu;
    assert!(plain && tensor.is_contiguous());
    // An empty tensor, such as an idle expert's, has no storage.
    NonNull::new(tensor.data_ptr().cast()).unwrap_or(NonNull::dangling()).as_ptr()
}
