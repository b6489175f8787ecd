"""Times a three-seed study, start to report, beside the same study as one Python script.

For each seed: draw a graph, list and split its shortest paths, train the default model, and
generate and score the held-out paths after each epoch. Waymark runs the shipped fragment
pipelines/fragments/sbm-paths.yaml from an empty store. The script, peers/one_script.py, uses
networkx and `transformers`, with fused AdamW and the allocator settings of Waymark's worker. It
takes one seed after another, keeps no checkpoints or tables, and draws its plots with no library.

Both have every core, and both are timed as whole commands. Each draws its own graphs and weights,
so they must agree only roughly: in the tokens trained on, the paths generated and the last loss.

Exits 1 unless Waymark is twice as fast.
"""

import statistics
import tempfile
from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from common import (
    BENCHES,
    CORES,
    GRAPHS,
    MODELS,
    Cost,
    Study,
    Targets,
    header,
    interleaved,
    median,
    options,
    peer,
    positive,
    ratio,
    require_near,
    row,
    stage,
)

TARGET = 2
SEEDS = [0, 1, 2]
FRAGMENT = BENCHES.parent / "pipelines/fragments/sbm-paths.yaml"

Rows = list[dict[str, Any]]


@dataclass
class Outcome:
    """What a study cost, the work that it did, and where its last epoch ended."""

    cost: Cost
    imports: float
    tokens: int
    generations: int
    loss: float
    accuracy: float


def outcome(cost: Cost, imports: float, steps: Rows, losses: Rows, scores: Rows) -> Outcome:
    def at_the_end(rows: Rows, column: str) -> float:
        last = max(row["epoch"] for row in rows)
        return statistics.fmean(row[column] for row in rows if row["epoch"] == last)

    return Outcome(
        cost,
        imports,
        sum(step["tokens"] for step in steps),
        sum(score["generations"] for score in scores),
        at_the_end(losses, "loss"),
        at_the_end(scores, "accuracy"),
    )


def with_waymark(args: Namespace) -> Outcome:
    claim = {"id": "falls", "statement": "Accuracy falls", "value": "accuracy", "measure": "drop"}
    curves = [("metrics", "accuracy"), ("metrics", "uncompressed_ratio"), ("training", "loss")]
    plots = [{"id": y, "title": y, "table": table, "x": "epoch", "y": y} for table, y in curves]
    tables = {"claims": "claims", "metrics": "score", "training": "train/checkpoints.parquet"}
    ends = {
        "claims": stage("claims", {"metrics": "score"}, claims=[{**claim, "at_least": 0.15}]),
        "report": stage("report", tables, title="Path compression", plots=plots),
    }
    stages = {name: {**end, "gather": ["packing", "seed"]} for name, end in ends.items()}
    params = {**GRAPHS["default"], "seeds": SEEDS, "epochs": args.epochs}
    with tempfile.TemporaryDirectory() as folder:
        study = Study(args.waymark, Path(folder), stages, include=FRAGMENT, params=params)
        cost = study.run()

        def rows(name: str, table: str) -> Rows:
            return [r for seed in SEEDS for r in study.rows(f"{name}[seed={seed}]/{table}.parquet")]

        training = rows("train", "log"), rows("train", "checkpoints")
        return outcome(cost, 0, *training, rows("score", "metrics"))


def with_script(args: Namespace) -> Outcome:
    given = {"graph": GRAPHS["default"], "model": MODELS["default"], "epochs": args.epochs}
    with tempfile.TemporaryDirectory() as folder:
        cost, found = peer(
            "one_script", CORES, **given, seeds=SEEDS, report=Path(folder, "report.html")
        )
    rows = found["rows"]
    return outcome(cost, cost.wall - found["after_imports"], rows, rows, rows)


def main() -> None:
    parser = options(__doc__, repeats=3)
    parser.add_argument("--epochs", type=positive, default=2, help="the shipped studies have 40")
    args = parser.parse_args()

    sides = {"Waymark": partial(with_waymark, args), "one script": partial(with_script, args)}
    runs = interleaved(sides, args.repeats)
    for ours, theirs in zip(*runs.values(), strict=True):
        require_near("the number of tokens", ours.tokens, theirs.tokens, 0.1)
        require_near("the number of paths", ours.generations, theirs.generations, 0.1)
        require_near("the last loss", ours.loss, theirs.loss, 0.1)
    own, other = (median(run.cost for run in side) for side in runs.values())

    print(f"Three seeds of {args.epochs} epochs on {CORES} cores;", end=" ")
    print(f"medians of {args.repeats}. In brackets, by CPU time.\n")
    header("study", "time", "tokens", "paths", "last loss", "accuracy", "Waymark's lead", "target")
    targets = Targets()
    judged = ratio(other, own), targets.at_least("the study", other.wall / own.wall, TARGET)
    for (name, (run, *_)), cost, end in zip(
        runs.items(), (own, other), (("", ""), judged), strict=True
    ):
        work = f"{run.tokens:,}", f"{run.generations:,}", f"{run.loss:.3f}", f"{run.accuracy:.3f}"
        row(name, cost, *work, *end)
    imports = statistics.median(run.imports for run in runs["one script"])
    print(f"\nStarting and ending Python takes {imports:.1f} s, whatever the epochs.", end=" ")
    print(f"Without that, Waymark's lead is {(other.wall - imports) / own.wall:.2f}.")
    targets.finish()


if __name__ == "__main__":
    main()
