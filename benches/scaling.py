"""How the time and memory of `model.pretrain` grow with its corpus, and with its micro-batch.

`data` trains a tiny model, so that the corpus is what shows, for one epoch on some paths and on ten
times as many. `memory` takes two steps of the paper-size model in f32, each on more rows than a
micro-batch holds, so that a larger batch would need no more. Whole commands are timed, and memory
is the worker's peak resident size, which counts the pages of the corpus that it has mapped.

Exits 1 if time grows more than 11 times or memory more than 1.25 times, or if a micro-batch up to
the default of 32 rows takes more than 2.5 GB.
"""

import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

from common import (
    CORES,
    GRAPHS,
    MODELS,
    Study,
    Targets,
    header,
    interleaved,
    median,
    options,
    path_corpus,
    positive,
    pretrain,
    ratio,
    require,
    row,
    stage,
)

MOST_TIME, MOST_MEMORY = 11, 1.25
DEFAULT_MICRO_BATCH, BUDGET_MB = 32, 2500
# 1.5 million paths among few nodes, as a large vocabulary would outweigh the tiny model.
DENSE = {"nodes": 250, "communities": 1, "p_in": 0.4, "p_out": 0}
TINY = {"width": 16, "layers": 1, "heads": 1, "block": 32, "batch": 64, "epochs": 1}


def data(args: Namespace, folder: Path, targets: Targets) -> None:
    # A tenth of the paths is held out. The least corpus shows what start-up takes.
    stages = path_corpus(DENSE, round(10 * args.paths / 0.9))
    shares = {"least": 0.001, "once": 0.1, "tenfold": 1}
    for name, share in shares.items():
        stages[f"{name}-split"] = stage("paths.split", {"paths": "paths"}, train_ratio=share)
        stages[name] = pretrain(1, f"{name}-split/train.parquet", **TINY)
    study = Study(args.waymark, folder, stages)
    study.run("tokenizer", *(f"{name}-split" for name in shares))
    runs = interleaved({name: partial(study.rerun, name, 1) for name in shares}, args.repeats)
    least, once, tenfold = map(median, runs.values())
    few, many = (
        sum(step["tokens"] for step in study.rows(f"{name}/log.parquet"))
        for name in ("once", "tenfold")
    )
    require(abs(many / few - 10) < 0.1, f"{many} tokens are not ten times {few}")

    print(f"One epoch on one thread; medians of {args.repeats}. In brackets, by CPU time.\n")
    header("", f"{few:,} tokens", f"{many:,} tokens", "growth", "at most")
    verdict = targets.check("time", tenfold.wall <= MOST_TIME * once.wall, f"{MOST_TIME}")
    row("time", once, tenfold, ratio(tenfold, once), verdict)
    net = once - least, tenfold - least
    row("time, less start-up", *net, ratio(net[1], net[0]), "")
    growth = tenfold.peak / once.peak
    verdict = targets.check("memory", growth <= MOST_MEMORY, f"{MOST_MEMORY}")
    row("peak memory", f"{once.peak:.0f} MB", f"{tenfold.peak:.0f} MB", f"{growth:.2f}", verdict)
    print(
        f"\nEach added token takes {(tenfold.peak - once.peak) * 1e6 / (many - few):.1f} bytes.\n"
    )


def memory(args: Namespace, folder: Path, targets: Targets) -> None:
    stages = path_corpus(GRAPHS["paper"], 20_000)
    for rows in args.micro_batches:
        sizes = {"micro_batch": rows, "batch": rows + 1, "max_steps": 2}
        stages[f"rows-{rows}"] = pretrain(args.threads, **MODELS["paper"], **sizes)
    study = Study(args.waymark, folder, stages)
    study.run("tokenizer")
    print(f"The paper-size model on {args.threads} threads; one run each.\n")
    header("`micro_batch`", "peak memory", "at most")
    for rows in args.micro_batches:
        peak, verdict = study.rerun(f"rows-{rows}", args.threads).peak, ""
        if rows <= DEFAULT_MICRO_BATCH:
            verdict = targets.check(f"{rows} rows", peak <= BUDGET_MB, f"{BUDGET_MB:,} MB")
        row(rows, f"{peak:,.0f} MB", verdict)
    print()


def main() -> None:
    parts = {"data": data, "memory": memory}
    parser = options(__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--paths", type=positive, default=20_000, help="in the smaller corpus")
    parser.add_argument("--micro-batches", type=positive, nargs="+", default=[2, 8, 32])
    parser.add_argument("--threads", type=positive, default=CORES, help="for `memory`")
    args = parser.parse_args()
    targets = Targets()
    for part in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](args, Path(folder), targets)
    targets.finish()


if __name__ == "__main__":
    main()
