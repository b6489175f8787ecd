//! How two samples differ, the intervals of rates, and a correction for many tests.

use super::sample::{Estimate, Sample, t_quantile, two_sided_p, z_quantile};

/// A t-test of equal means.
#[derive(Clone, Copy)]
pub struct TTest {
    pub t: f64,
    pub df: f64,
    /// The standard error of the difference.
    error: f64,
}

impl TTest {
    /// With the variances pooled.
    pub fn student(a: &Sample, b: &Sample) -> Option<Self> {
        let error = pooled_sd(a, b)? * (1.0 / a.n as f64 + 1.0 / b.n as f64).sqrt();
        Some(Self { t: (a.mean - b.mean) / error, df: (a.n + b.n - 2) as f64, error })
    }

    /// With a variance for each sample, and Satterthwaite's degrees of freedom.
    pub fn welch(a: &Sample, b: &Sample) -> Option<Self> {
        let (of_a, of_b) = (a.sd()? / (a.n as f64).sqrt(), b.sd()? / (b.n as f64).sqrt());
        let error = Some(of_a.hypot(of_b)).filter(|error| error.is_normal())?;
        let share = |own: f64, n: u64| (own / error).powi(4) / (n - 1) as f64;
        let df = 1.0 / (share(of_a, a.n) + share(of_b, b.n));
        Some(Self { t: (a.mean - b.mean) / error, df, error })
    }

    pub fn p(self) -> Option<f64> {
        two_sided_p(self.t, self.df)
    }
}

fn pooled_sd(a: &Sample, b: &Sample) -> Option<f64> {
    let enough = a.n > 0 && b.n > 0 && a.n + b.n > 2;
    let sd = enough.then(|| ((a.squares + b.squares) / (a.n + b.n - 2) as f64).sqrt());
    sd.filter(|sd| sd.is_normal())
}

/// The mean of `a` minus that of `b`, with Welch's interval.
pub fn difference(a: &Sample, b: &Sample, confidence: f64) -> Option<Estimate> {
    let half = TTest::welch(a, b)
        .and_then(|test| Some(test.error * t_quantile(0.5 + confidence / 2.0, test.df)?));
    Some(Estimate::around(a.mean()? - b.mean()?, half))
}

/// Cohen's d, with the large-sample interval of Hedges and Olkin.
pub fn cohens_d(a: &Sample, b: &Sample, confidence: f64) -> Option<Estimate> {
    let d = (a.mean - b.mean) / pooled_sd(a, b)?;
    let variance = 1.0 / a.n as f64 + 1.0 / b.n as f64 + d * d / (2 * (a.n + b.n)) as f64;
    let half = (a.n > 1 && b.n > 1).then(|| z_quantile(confidence) * variance.sqrt());
    Some(Estimate::around(d, half))
}

/// The mean of a minus that of b with a confounder held fixed.
pub struct Adjusted {
    pub difference: Estimate,
    /// The difference over the pooled standard deviation of all the rows, and so on the scale of
    /// the plain Cohen's d.
    pub d: Estimate,
    pub p: Option<f64>,
}

/// The coefficient of the side in a least-squares fit with a fixed effect for each of `strata`.
/// `all` has the same rows, by side alone.
pub fn adjusted(strata: &[[Sample; 2]], all: &[Sample; 2], confidence: f64) -> Option<Adjusted> {
    let mixed = strata.iter().filter(|[a, b]| a.n > 0 && b.n > 0);
    let gaps = mixed.map(|[a, b]| (a.n as f64 * b.n as f64 / (a.n + b.n) as f64, a.mean - b.mean));
    let weight =
        Some(gaps.clone().map(|(weight, _)| weight).sum::<f64>()).filter(|sum| *sum > 0.0)?;
    let value = gaps.clone().map(|(weight, gap)| weight * gap).sum::<f64>() / weight;
    let residual = strata.iter().flatten().map(|side| side.squares).sum::<f64>()
        + gaps.map(|(weight, gap)| weight * (gap - value).powi(2)).sum::<f64>();
    let df = (all[0].n + all[1].n) as f64 - strata.len() as f64 - 1.0;
    let error = Some((residual / df / weight).sqrt()).filter(|error| error.is_normal())?;
    let (half, sd) =
        (error * t_quantile(0.5 + confidence / 2.0, df)?, pooled_sd(&all[0], &all[1])?);
    Some(Adjusted {
        difference: Estimate::around(value, Some(half)),
        d: Estimate::around(value / sd, Some(half / sd)),
        p: two_sided_p(value / error, df),
    })
}

/// Holm's step-down adjustment of p-values. Rejecting where the adjusted value is at most alpha
/// makes any false rejection no likelier than alpha, however the tests depend on each other.
pub fn holm(p: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p.len()).collect();
    order.sort_by(|&a, &b| p[a].total_cmp(&p[b]));
    let (mut adjusted, mut floor) = (vec![0.0; p.len()], 0.0f64);
    for (rank, at) in order.into_iter().enumerate() {
        floor = floor.max(p[at] * (p.len() - rank) as f64).min(1.0);
        adjusted[at] = floor;
    }
    adjusted
}

/// The mean of some flags, with Wilson's interval, which has a width even at 0 and 1.
pub fn rate(flags: &Sample, confidence: f64) -> Option<Estimate> {
    let (n, z) = (flags.n as f64, z_quantile(confidence));
    let value = (flags.mean()? * n).round() / n;
    let centre = (n * value + z * z / 2.0) / (n + z * z);
    let half = z * (n * value * (1.0 - value) + z * z / 4.0).sqrt() / (n + z * z);
    let low = if value == 0.0 { 0.0 } else { centre - half };
    let high = if value == 1.0 { 1.0 } else { centre + half };
    Some(Estimate { value, interval: Some((low, high)) })
}

/// The rate of `a` minus that of `b`, with Newcombe's interval, which is made of their Wilson ones.
pub fn rate_difference(a: &Sample, b: &Sample, confidence: f64) -> Option<Estimate> {
    let (a, b) = (rate(a, confidence)?, rate(b, confidence)?);
    let ((a_low, a_high), (b_low, b_high)) = (a.interval?, b.interval?);
    let value = a.value - b.value;
    let low = value - (a.value - a_low).hypot(b_high - b.value);
    let high = value + (a_high - a.value).hypot(b.value - b_low);
    Some(Estimate { value, interval: Some((low, high)) })
}
