//! How well a score ranks positive rows above negative ones.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The numbers of negative and of positive rows.
pub type Counts = [u64; 2];

/// Labelled scores. A level is one distinct score, and level 0 is the highest.
pub struct Ranking {
    scores: Vec<f64>,
    /// The level of each negative row, and of each positive one, in the rows' order.
    levels: [Vec<usize>; 2],
}

/// How many rows of each class have each score, in the data or in a resample of it.
pub struct ScoreCounts<'a> {
    scores: &'a [f64],
    counts: Vec<Counts>,
    totals: Counts,
}

/// A confusion matrix: for each class, its rows predicted positive and its total.
#[derive(Clone, Copy)]
pub struct Confusion {
    predicted: Counts,
    totals: Counts,
}

impl Ranking {
    /// Takes each row's score, which must be finite, and whether it is positive.
    pub fn new(rows: impl Iterator<Item = (f64, bool)>) -> Self {
        // Adding 0 makes -0 equal to it.
        let rows: Vec<_> = rows.map(|(score, positive)| (score + 0.0, positive)).collect();
        let mut scores: Vec<f64> = rows.iter().map(|row| row.0).collect();
        scores.sort_unstable_by(|a, b| b.total_cmp(a));
        scores.dedup();
        let mut levels = [Vec::new(), Vec::new()];
        for (score, positive) in rows {
            levels[usize::from(positive)].push(scores.partition_point(|higher| *higher > score));
        }
        Self { scores, levels }
    }

    pub fn totals(&self) -> Counts {
        self.levels.each_ref().map(|class| class.len() as u64)
    }

    /// The counts of the observed rows. None unless both classes occur.
    pub fn counts(&self) -> Option<ScoreCounts<'_>> {
        (!self.totals().contains(&0)).then(|| self.draw(|row, _| row))
    }

    /// Resamples each class with replacement. Rankings of the same rows draw the same resamples
    /// from one seed, which pairs them.
    pub fn resamples(&self, seed: u64) -> impl Iterator<Item = ScoreCounts<'_>> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        std::iter::repeat_with(move || self.draw(|_, rows| rng.random_range(0..rows)))
    }

    fn draw(&self, mut pick: impl FnMut(usize, usize) -> usize) -> ScoreCounts<'_> {
        let mut counts = vec![[0; 2]; self.scores.len()];
        for (class, levels) in self.levels.iter().enumerate() {
            (0..levels.len()).for_each(|row| counts[levels[pick(row, levels.len())]][class] += 1);
        }
        ScoreCounts { scores: &self.scores, counts, totals: self.totals() }
    }
}

impl ScoreCounts<'_> {
    /// The chance that a positive row outscores a negative one, with a tie counting half.
    pub fn auc(&self) -> f64 {
        let (mut above, mut twice) = (0, 0);
        for &[negatives, positives] in &self.counts {
            twice += negatives * (2 * above + positives);
            above += positives;
        }
        twice as f64 / (2 * self.totals[0] * self.totals[1]) as f64
    }

    /// Each score as a threshold, from the highest down.
    fn sweep(&self) -> impl Iterator<Item = (f64, Confusion)> {
        self.scores.iter().zip(&self.counts).scan([0; 2], |predicted, (&score, counts)| {
            *predicted = [predicted[0] + counts[0], predicted[1] + counts[1]];
            Some((score, Confusion { predicted: *predicted, totals: self.totals }))
        })
    }

    /// Calls the rows at or above `threshold` positive.
    pub fn at(&self, threshold: f64) -> Confusion {
        let last = self.sweep().take_while(|(score, _)| *score >= threshold).last();
        last.map_or(Confusion { predicted: [0; 2], totals: self.totals }, |last| last.1)
    }

    /// The highest of the thresholds with the best F1.
    pub fn best_threshold(&self) -> Option<f64> {
        let scored = self.sweep().map(|(score, confusion)| (score, confusion.f1()));
        scored.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|best| best.0)
    }

    /// The ends and corners of the ROC curve: a threshold, and the false and true positive rates.
    pub fn curve(&self) -> Vec<(Option<f64>, [f64; 2])> {
        let mut points = vec![(None, [0.0; 2])];
        for (level, (score, Confusion { predicted, totals })) in self.sweep().enumerate() {
            let step = self.counts[level];
            let next = self.counts.get(level + 1);
            if next.is_none_or(|next| step[0] * next[1] != step[1] * next[0]) {
                points
                    .push((Some(score), [0, 1].map(|at| predicted[at] as f64 / totals[at] as f64)));
            }
        }
        points
    }
}

impl Confusion {
    /// There is none if no row is called positive.
    pub fn precision(self) -> Option<f64> {
        let predicted = self.predicted[0] + self.predicted[1];
        (predicted > 0).then(|| self.predicted[1] as f64 / predicted as f64)
    }

    pub fn recall(self) -> f64 {
        self.predicted[1] as f64 / self.totals[1] as f64
    }

    pub fn f1(self) -> f64 {
        (2 * self.predicted[1]) as f64
            / (self.predicted[0] + self.predicted[1] + self.totals[1]) as f64
    }

    /// The mean of the two classes' F1.
    pub fn macro_f1(self) -> f64 {
        let Self { predicted, totals: [negatives, positives] } = self;
        let predicted = [positives - predicted[1], negatives - predicted[0]];
        self.f1().midpoint(Self { predicted, totals: [positives, negatives] }.f1())
    }
}

/// The usual most strata of a confounder.
pub const STRATA: usize = 20;

/// A stratum for each value, or NaN for NaN: the value itself if there are at most `most` distinct
/// ones, and else its quantile bin. Equal values share a bin.
pub fn strata(values: &[f64], most: usize) -> Vec<f64> {
    let mut sorted: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let few = sorted.chunk_by(|a, b| a == b).count() <= most;
    let bin = |value: f64| sorted.partition_point(|other| *other < value) * most / sorted.len();
    values
        .iter()
        .map(|&value| if few || value.is_nan() { value } else { bin(value) as f64 })
        .collect()
}

/// The covariate-adjusted AUC of Janes and Pepe: the chance that a positive row outscores a
/// negative one of its own stratum. Rows with a NaN, and strata of one class, are left out.
pub fn adjusted_auc(scores: &[f64], labels: &[f64], strata: &[f64]) -> Option<f64> {
    let known = |&row: &usize| [scores, labels, strata].iter().all(|column| !column[row].is_nan());
    let mut rows: Vec<usize> = (0..scores.len()).filter(known).collect();
    rows.sort_by(|&a, &b| strata[a].total_cmp(&strata[b]));
    let (mut sum, mut positives) = (0.0, 0.0);
    for stratum in rows.chunk_by(|&a, &b| strata[a] == strata[b]) {
        let ranking = Ranking::new(stratum.iter().map(|&row| (scores[row], labels[row] == 1.0)));
        if let Some(counts) = ranking.counts() {
            sum += counts.auc() * counts.totals[1] as f64;
            positives += counts.totals[1] as f64;
        }
    }
    (positives > 0.0).then(|| sum / positives)
}

/// The percentile interval of a bootstrap's draws, interpolated as NumPy's `quantile` does.
pub fn percentiles(mut draws: Vec<f64>, confidence: f64) -> Option<(f64, f64)> {
    draws.sort_unstable_by(f64::total_cmp);
    let last = draws.len().checked_sub(1)?;
    let quantile = |share: f64| {
        let place = share * last as f64;
        let (below, above) = (draws[place as usize], draws[last.min(place as usize + 1)]);
        below + (above - below) * place.fract()
    };
    Some((quantile(0.5 - confidence / 2.0), quantile(0.5 + confidence / 2.0)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn auc_is_the_share_of_pairs_won_and_the_area_under_the_corners(
            negatives in prop::collection::vec(-4..5i32, 1..20),
            positives in prop::collection::vec(-4..5i32, 1..20),
        ) {
            let rows = negatives.iter().map(|&score| (f64::from(score), false));
            let ranking = Ranking::new(rows.chain(positives.iter().map(|&s| (-f64::from(-s), true))));
            let counts = ranking.counts().unwrap();
            let signs = positives.iter().flat_map(|p| negatives.iter().map(move |n| (p - n).signum()));
            let pairs = (positives.len() * negatives.len()) as f64;
            let won = 0.5 + f64::from(signs.sum::<i32>()) / (2.0 * pairs);
            let curve = counts.curve();
            let strips = curve.array_windows().map(|[(_, a), (_, b)]| (b[0] - a[0]) * a[1].midpoint(b[1]));
            prop_assert!((counts.auc() - won).abs() < 1e-12 && (strips.sum::<f64>() - won).abs() < 1e-12);

            let f1 = |threshold: f64| {
                let predicted = |class: &[i32]| class.iter().filter(|&&s| f64::from(s) >= threshold).count();
                2.0 * predicted(&positives) as f64 / (predicted(&positives) + predicted(&negatives) + positives.len()) as f64
            };
            let best = f1(counts.best_threshold().unwrap());
            for threshold in (-5..6).map(f64::from) {
                prop_assert!(counts.at(threshold).f1() == f1(threshold) && f1(threshold) <= best);
            }
        }
    }
}
