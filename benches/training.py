"""Times `model.pretrain` beside `transformers`, eager and compiled, and beside peers/lean.py.

All train the same weights in f32 on the same corpus, in batches of 8 blocks of 128 tokens,
with AdamW and clipping, on the same threads. The peers have PyTorch's fused AdamW and the
allocator settings of Waymark's worker. Start-up is left out of all: Waymark's time is that of a
long run less that of a run of one step, and the peers time their loops in a warm process, after
compiling.

Waymark draws its own order of blocks. So each side first trains on a corpus of one batch, where
every loss and gradient norm must agree, and then the timed runs must agree in their mean loss.

Exits 1 if a target is missed, or if a speed is above the peak, which only a faulty timing gives.
"""

import json
import statistics
import tempfile
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from common import (
    CORES,
    GRAPHS,
    MODELS,
    Cost,
    Study,
    Targets,
    call,
    header,
    interleaved,
    median,
    options,
    path_corpus,
    peer,
    positive,
    pretrain,
    ratio,
    require,
    require_near,
    row,
    warm_peer,
)

BLOCK, BATCH = 128, 8
PEERS = {"transformers": "`transformers`", "compiled": "`torch.compile`", "lean": "lean PyTorch"}
TARGETS = {
    ("default", "transformers"): 1.7,
    ("default", "compiled"): 1.5,
    ("default", "lean"): 1.2,
    ("paper", "lean"): 1.0,
}
CHECKED_STEPS = {"default": 10, "paper": 2}

Log = list[dict[str, Any]]


def write_one_batch(corpus: Path, file: Path) -> None:
    """Samples of one block each, so that no order of them changes the batch."""
    samples = pq.read_table(corpus).to_pylist()
    words = " ".join(f"{sample['prompt']} {sample['answer']}" for sample in samples).split()
    texts = [" ".join([*words[n * BLOCK :][: BLOCK - 1], "END"]) for n in range(BATCH)]
    pq.write_table(pa.table({"text": texts}), file)


def prepare(args: Namespace, size: str, steps: int, folder: Path) -> Study:
    stages = path_corpus(GRAPHS[size], 20_000)
    study = Study(args.waymark, folder, stages)
    study.run()
    write_one_batch(study.path("split/train.parquet"), folder / "batch.parquet")
    model, batch = {**MODELS[size], "block": BLOCK, "batch": BATCH}, {"path": "batch.parquet"}
    checked = {"epochs": CHECKED_STEPS[size], "warmup": 0, "keep": [0]}
    stages |= {
        "checked": pretrain(args.threads, batch, **model, **checked),
        "short": pretrain(args.threads, **model, max_steps=1, keep=[]),
        "long": pretrain(args.threads, **model, max_steps=1 + steps, epochs=1 + steps, keep=[]),
    }
    study = Study(args.waymark, folder, stages)
    study.run("checked", threads=args.threads)
    return study


def flops(config: dict[str, int]) -> tuple[int, int]:
    """The operations that training takes for one position: in the weights, and in attention."""
    width, layers = config["hidden_size"], config["num_hidden_layers"]
    queries = config["num_attention_heads"] * config["head_dim"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    layer = width * (2 * queries + 2 * keys + 3 * config["intermediate_size"])
    return 6 * (layers * layer + width * config["vocab_size"]), 12 * layers * queries * BLOCK


def a_token(cost: Cost, log: Log) -> Cost:
    """The cost of each position read. The last of a row predicts nothing, and is in no log."""
    tokens = sum(step["tokens"] for step in log) * BLOCK / (BLOCK - 1)
    return Cost(cost.wall / tokens, cost.cpu / tokens)


def measure(args: Namespace, study: Study, start: Path) -> dict[str, Cost]:
    def log_of(name: str) -> Log:
        return study.rows(f"{name}/log.parquet")

    def mean_loss(log: Log) -> float:
        return float(statistics.mean(step["loss"] for step in log))

    with warm_peer("train_loop", args.threads, start=start, block=BLOCK, batch=BATCH) as ask:

        def repeat(side: str, corpus: Path, ours: Log) -> tuple[Cost, Log]:
            return ask(side=side, corpus=corpus, rates=[step["lr"] for step in ours])

        checked = log_of("checked")
        for side in PEERS:
            _, log = repeat(side, study.folder / "batch.parquet", checked)
            for ours, theirs in zip(checked, log, strict=True):
                for figure, share in {"tokens": 0, "loss": 1e-3, "grad_norm": 1e-2}.items():
                    what = f"{figure} at step {ours['step']}, beside {side},"
                    require_near(what, ours[figure], theirs[figure], share)

        def time_peer(side: str) -> Cost:
            ours = log_of("long")[:-1]
            cost, log = repeat(side, study.path("split/train.parquet"), ours)
            require_near(f"the mean loss, beside {side},", mean_loss(ours), mean_loss(log), 0.05)
            return a_token(cost, log)

        sides: dict[str, Callable[[], Cost]] = {
            "short": partial(study.start_up, "short", args.threads),
            "long": partial(study.rerun, "long", args.threads),
            **{side: partial(time_peer, side) for side in PEERS},
        }
        costs = {name: median(runs) for name, runs in interleaved(sides, args.repeats).items()}
    return {"Waymark": a_token(costs.pop("long") - costs.pop("short"), log_of("long")[1:]), **costs}


def peak_rate(args: Namespace) -> float:
    """The best rate of f32 matrix products on the threads in use, in operations a second."""
    _, found = peer("matmul", args.threads, cores=args.threads)
    rates = {f"libtorch {found['torch']}": float(found["gflops"])}
    program = args.peak or args.waymark.parent / "examples/peak"
    if args.peak or program.exists():
        # It prints the rate of one core.
        rates["Waymark's kernel"] = float(call(program)[1]) * args.threads
    else:
        print(f"Waymark's own kernel is not in the peak, as {program} is not built.")
    listed = ", ".join(f"{rate:.1f} by {name}" for name, rate in rates.items())
    print(f"The matrix-multiply peak, in GFLOP/s: {listed}.\n")
    return max(rates.values()) * 1e9


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--threads", type=positive, default=CORES)
    parser.add_argument("--sizes", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--steps", type=positive, default=100, help="timed at the default size")
    parser.add_argument("--paper-steps", type=positive, default=4, help="timed at the paper size")
    parser.add_argument("--peak", type=Path, help="the example `peak`; by default, beside waymark")
    args = parser.parse_args()

    print(
        f"Training on {args.threads} threads; medians of {args.repeats}. In brackets, by CPU time."
    )
    peak, targets, notes = peak_rate(args), Targets(), []
    header("model", "trainer", "tokens/s", "share of the peak", "Waymark's lead", "target")
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as folder:
            steps = args.paper_steps if size == "paper" else args.steps
            study = prepare(args, size, steps, Path(folder))
            start = study.path("checked/epoch-0")
            weights, attention = flops(json.loads((start / "config.json").read_text()))
            costs = measure(args, study, start)
        notes.append(f"{weights / 1e6:.2f} + {attention / 1e6:.2f} million at the {size} size")
        ours = costs["Waymark"]
        for side, cost in costs.items():
            speed = f"{1 / cost.wall:,.0f} ({1 / cost.cpu:,.0f})"
            share = (weights + attention) / cost.wall / peak
            require(
                0 < share <= 1, f"{side} cannot train at {share:.0%} of the peak; time more steps"
            )
            lead, verdict = "" if cost is ours else ratio(cost, ours), ""
            if target := TARGETS.get((size, side)):
                verdict = targets.at_least(f"{side}, {size} size", cost.wall / ours.wall, target)
            row(size, PEERS.get(side, side), speed, f"{share:.0%}", lead, verdict)
    print(
        "\nA token counts as 6 operations for each weight of a matrix product, and 12 x layers x "
        f"heads x head size x block for attention, its masked half included: {'; '.join(notes)}."
    )
    targets.finish()


if __name__ == "__main__":
    main()
