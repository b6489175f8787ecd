//! Prints the best rate of the matrix product on one thread, in GFLOP/s, over a few sizes.

use std::time::Instant;

use waymark_kernels::Packed;

fn main() {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().expect("no pool is running yet");
    let mut best = 0.0f64;
    for [rows, size] in [[96, 128], [192, 256], [384, 512], [768, 1024]] {
        let layer = Packed::new(&vec![0.5; size * size], size, size);
        let (x, mut y) = (vec![0.25; rows * size], vec![0.0; rows * size]);
        let operations = 2 * rows * size * size;
        let repeats = 1 + 1_000_000_000 / operations;
        for _ in 0..10 {
            let start = Instant::now();
            (0..repeats).for_each(|_| layer.apply(&x, &mut y));
            best = best.max((repeats * operations) as f64 / start.elapsed().as_secs_f64() / 1e9);
        }
    }
    println!("{best:.1}");
}
