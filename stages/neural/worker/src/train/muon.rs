//! Muon's update (Jordan et al., 2024), at the scale of AdamW's (Liu et al., arXiv 2502.16982).

use tch::Tensor;
use waymark_kernels::Packed;

use crate::floats::{to_tensor, to_vec};

/// The polynomial of each Newton-Schulz step, and their number.
const COEFFICIENTS: [f64; 3] = [3.4445, -4.775, 2.0315];
const STEPS: usize = 5;
/// About the root mean square of AdamW's updates.
const ADAMW_SCALE: f64 = 0.2;

/// Moves the running `mean` of a matrix's `gradient`, and returns what to subtract from the matrix
/// at a learning rate of 1. It is `fused` if the result must be the same on every processor.
pub fn update(gradient: &Tensor, mean: &mut Tensor, momentum: f64, fused: bool) -> Tensor {
    let blend = |mean: &Tensor| mean * momentum + gradient * (1.0 - momentum);
    mean.copy_(&blend(mean));
    let (rows, columns) = gradient.size2().expect("it is a matrix");
    // Nesterov's look-ahead. The products are smaller for a wide matrix.
    let upright = |x: Tensor| if rows > columns { x.tr() } else { x };
    let scale = ADAMW_SCALE * (rows.max(columns) as f64).sqrt();
    upright(orthogonalised(upright(blend(mean)), fused)) * scale
}

/// `x` with all its singular values brought near 1.
fn orthogonalised(mut x: Tensor, fused: bool) -> Tensor {
    let times_transposed = |left: &Tensor, right: &Tensor| {
        if !fused {
            return left.matmul(&right.tr());
        }
        let [rows, columns, depth] =
            [left.size()[0], right.size()[0], right.size()[1]].map(|n| n as usize);
        let mut product = vec![0.0; rows * columns];
        Packed::new(&to_vec(right), columns, depth).apply(&to_vec(left), &mut product);
        to_tensor(&product, columns)
    };
    let norm =
        if fused { Tensor::from(waymark_kernels::norm(&to_vec(&x)) as f32) } else { x.norm() };
    x = &x / norm.clamp_min(1e-7);
    let [a, b, c] = COEFFICIENTS;
    for _ in 0..STEPS {
        let gram = times_transposed(&x, &x);
        let polynomial = &gram * b + times_transposed(&gram, &gram) * c;
        x = &x * a + times_transposed(&polynomial, &x.tr());
    }
    x
}
