//! Putting stages after those that they read.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The numbers `0..reads.len()`, each after those that it reads and otherwise in order. If there
/// is no such order, gives a cycle, in which each reads the next and the last reads the first.
pub(super) fn order(reads: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let mut readers = vec![Vec::new(); reads.len()];
    for (stage, reads) in reads.iter().enumerate() {
        reads.iter().for_each(|read| readers[*read].push(stage));
    }
    let mut waiting: Vec<_> = reads.iter().map(Vec::len).collect();
    let mut ready: BinaryHeap<_> =
        (0..reads.len()).filter(|s| waiting[*s] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(reads.len());
    while let Some(Reverse(stage)) = ready.pop() {
        order.push(stage);
        for &reader in &readers[stage] {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }

    // A stage that is left reads another that is left, so a walk among them meets itself.
    let left = |stage: &usize| waiting[*stage] > 0;
    let mut walk = indexmap::IndexSet::new();
    let mut next = (0..reads.len()).find(left);
    while let Some(stage) = next {
        if let (start, false) = walk.insert_full(stage) {
            return Err(walk.into_iter().skip(start).collect());
        }
        next = reads[stage].iter().copied().find(left);
    }
    Ok(order)
}
