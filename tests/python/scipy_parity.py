"""Recomputes a study's statistics with its Python peers, and prints how many agree.

Its arguments are the table that was analysed and the study's results folder. The stages are those
of `STUDY` in tests/e2e/published.rs.
"""

import json
import math
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics

Row = dict[str, Any]
Array = Any

table = pyarrow.csv.read_csv(sys.argv[1])
results = Path(sys.argv[2])
agreed: Counter[str] = Counter()


def rows(file: str) -> list[Row]:
    return list(pq.read_table(results / file).to_pylist())


def columns(row: Row, *names: str) -> Array:
    """The rows of `row`'s group that have all the columns, each of which may be negated."""
    own = table["set"].to_numpy() == row["set"]
    signs = np.array([[-1 if name.startswith("-") else 1] for name in names])
    values = signs * np.array([table[name.lstrip("-")].to_numpy()[own] for name in names], float)
    return values[:, ~np.isnan(values).any(axis=0)]


def check(row: Row, slack: float = 0.0, **expected: float) -> None:
    for name, theirs in expected.items():
        floor = 1e-300 if name == "p" or name.endswith("_p") else 1e-10
        if not math.isclose(row[name], theirs, rel_tol=1e-7, abs_tol=max(slack, floor)):
            sys.exit(f"{name} should be {theirs} in {row}")
        agreed[name] += 1


def check_interval(row: Row, name: str, ends: Array, slack: float = 0.0) -> None:
    check(row, slack, **{f"{name}_low": ends[0], f"{name}_high": ends[1]})


def comparisons() -> None:
    for row in rows("compare/compare.parquet"):
        values, label = columns(row, row["metric"], "bad")
        a, b = values[label == 0], values[label == 1]
        student, welch = stats.ttest_ind(a, b), stats.ttest_ind(a, b, equal_var=False)
        check(row, n_a=len(a), mean_a=a.mean(), median_a=np.median(a), sd_a=a.std(ddof=1))
        check(row, n_b=len(b), mean_b=b.mean(), median_b=np.median(b), sd_b=b.std(ddof=1))
        check(row, t=student.statistic, p=student.pvalue)
        check(row, d=student.statistic * math.sqrt(1 / len(a) + 1 / len(b)))
        check(row, welch_t=welch.statistic, welch_p=welch.pvalue, welch_df=welch.df)
        check_interval(row, "difference", welch.confidence_interval(row["confidence"]))
        if len(values) > 1000:
            # The exact interval, which the large-sample one nears, inverts the non-central t.
            scale = math.sqrt(1 / len(a) + 1 / len(b))
            for end, sign in (("d_low", 1), ("d_high", -1)):
                below = stats.nct.cdf(student.statistic, student.df, row[end] / scale)
                check({"d_tail": below}, 1e-3, d_tail=0.5 + sign * row["confidence"] / 2)


def adjustments() -> None:
    for row in rows("compare/adjusted.parquet"):
        values, label, count = columns(row, row["metric"], "bad", "count")
        values = values - values.mean()  # The pseudo-inverse would lose digits to a large mean.
        design = np.column_stack([label == 0, count[:, None] == np.unique(count)]).astype(float)
        fit = sm.OLS(values, design).fit()
        sd = math.sqrt(sm.OLS(values, sm.add_constant(label)).fit().scale)
        ends = fit.conf_int(1 - row["confidence"])[0]
        check(row, difference=fit.params[0], p=fit.pvalues[0], d=fit.params[0] / sd)
        check_interval(row, "difference", ends)
        check_interval(row, "d", ends / sd)
        agreed["adjusted"] += 1


def correlations() -> None:
    for row in rows("correlate/correlations.parquet"):
        x, y = columns(row, row["x"], row["y"])
        pearson, spearman = stats.pearsonr(x, y), stats.spearmanr(x, y)
        check(row, n=len(x), pearson=pearson.statistic, pearson_p=pearson.pvalue)
        check(row, spearman=spearman.statistic, spearman_p=spearman.pvalue)
        check_interval(row, "pearson", pearson.confidence_interval(row["confidence"]))
        error = math.sqrt((1 + spearman.statistic**2 / 2) / (len(x) - 3))
        ends = stats.norm.interval(row["confidence"], np.arctanh(spearman.statistic), error)
        check_interval(row, "spearman", np.tanh(ends))


def quadrants() -> None:
    for row in rows("quadrants/quadrants.parquet"):
        x_median, y_median = np.median(columns(row, "x", "count"), axis=1)
        x, y, values = columns(row, "x", "count", row["metric"])
        high_x, high_y = row["quadrant"] in ("Q1", "Q4"), row["quadrant"] in ("Q1", "Q2")
        own = values[((x > x_median) == high_x) & ((y > y_median) == high_y)]
        check(row, x_median=x_median, y_median=y_median, n=len(own))
        if len(own) < 2:
            continue
        if row["metric"] == "bad":
            test = stats.binomtest(int(own.sum()), len(own))
            ends = test.proportion_ci(row["confidence"], method="wilson")
        else:
            ends = stats.ttest_1samp(own, 0).confidence_interval(row["confidence"])
        check(row, mean=own.mean())
        check_interval(row, "mean", ends)


def check_bootstrap(row: Row, name: str, label: Array, *scores: Array) -> None:
    """Checks the interval of one score's AUC, or of the difference between two."""

    def statistic(positives: Array, negatives: Array, axis: int) -> Array:
        pairs = positives.shape[axis] * negatives.shape[axis]
        tests = [stats.mannwhitneyu(s[positives], s[negatives], axis=axis) for s in scores]
        return (tests[0].statistic - sum(test.statistic for test in tests[1:])) / pairs

    found = stats.bootstrap(
        (np.flatnonzero(label == 1), np.flatnonzero(label == 0)),
        statistic,
        n_resamples=2000,
        confidence_level=row["confidence"],
        method="percentile",
        rng=0,
    )
    # The two sets of resamples differ, which moves an end by about 0.07 standard errors.
    check_interval(row, name, found.confidence_interval, 0.25 * found.standard_error)


def areas() -> None:
    for row in rows("roc/auc.parquet"):
        score, label = columns(row, row["score"], "bad")
        check(row, n=len(score), auc=metrics.roc_auc_score(label, score))
        if row["set"] == "middle":
            check_bootstrap(row, "auc", label, score)
    for row in rows("roc/roc.parquet"):
        score, label = columns(row, row["score"], "bad")
        called = score >= (math.inf if row["threshold"] is None else row["threshold"])
        check(row, false_positive_rate=called[label == 0].mean())
        check(row, true_positive_rate=called[label == 1].mean())
    for row in rows("roc/contrasts.parquet"):
        a, b, label = columns(row, row["score"], row["versus"], "bad")
        check(row, difference=metrics.roc_auc_score(label, a) - metrics.roc_auc_score(label, b))
        if row["set"] == "middle":
            check_bootstrap(row, "difference", label, a, b)


def detectors() -> None:
    split = rows("detector/split.parquet")
    for row in rows("detector/metrics.parquet"):
        name = f"score_{row['score']}" if row["trained"] else row["score"]
        own = [each for each in split if each["set"] == row["set"] and each["part"] == "test"]
        own = [each for each in own if each[name] is not None]
        label, score = [each["bad"] for each in own], np.array([each[name] for each in own])
        called = score >= row["threshold"]
        check(row, n=len(own), auc=metrics.roc_auc_score(label, score))
        check(row, f1=metrics.f1_score(label, called), recall=metrics.recall_score(label, called))
        check(row, macro_f1=metrics.f1_score(label, called, average="macro"))
        check(row, precision=metrics.precision_score(label, called))


for part in (comparisons, adjustments, correlations, quadrants, areas, detectors):
    part()
print(json.dumps(agreed))
