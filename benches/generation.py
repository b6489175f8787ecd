"""Times `model.generate` beside batched `generate` of `transformers`, on 5,000 paths.

Both continue the same prompts greedily, with one briefly trained model of the default size, in f32
on the same threads. No two prompts are equal. Each side first tries every batch size, and is then
timed at its best.

Start-up is left out of both. Waymark's time is that of the whole command less that of a command
with one prompt, so it includes reading and writing Parquet. The peer tokenises, generates and
decodes in a warm process, with the allocator settings of Waymark's worker.

Exits 1 unless Waymark is 4 times as fast.
"""

import itertools
import random
import statistics
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from common import (
    CORES,
    GRAPHS,
    MODELS,
    Cost,
    Study,
    Targets,
    header,
    interleaved,
    median,
    on_threads,
    options,
    path_corpus,
    positive,
    pretrain,
    ratio,
    require,
    row,
    stage,
    warm_peer,
)

TARGET = 4
MAX_NEW_TOKENS = 24
# Rounding can settle a near tie between two tokens either way.
EQUAL_OUTPUTS = 0.998
PAIRS = list(itertools.permutations(range(int(GRAPHS["default"]["nodes"])), 2))


def prepare(args: Namespace, folder: Path) -> Study:
    pairs = random.Random(0).sample(PAIRS, args.prompts)
    prompts = pa.table({"prompt": [f"S {source} E {target} PATH" for source, target in pairs]})
    pq.write_table(prompts, folder / "all.parquet")
    pq.write_table(prompts.slice(0, 1), folder / "one.parquet")

    def generate(file: str, batch: int) -> dict[str, object]:
        inputs = {"model": "train", "prompts": {"path": file}}
        parameters = {"max_new_tokens": MAX_NEW_TOKENS, "batch": batch}
        return on_threads(args.threads, stage("model.generate", inputs, **parameters))

    steps = {"max_steps": args.steps, "epochs": args.steps, "keep": []}
    stages = {
        **path_corpus(GRAPHS["default"], 20_000),
        "train": pretrain(args.threads, **MODELS["default"], **steps),
        "one": generate("one.parquet", 1),
        **{f"batch-{batch}": generate("all.parquet", batch) for batch in args.batches},
    }
    study = Study(args.waymark, folder, stages)
    study.run("one", threads=args.threads)
    return study


def compare(args: Namespace, study: Study, targets: Targets) -> None:
    model = study.path(f"train/{study.rows('train/checkpoints.parquet')[-1]['folder']}")
    given = {"model": model, "prompts": study.folder / "all.parquet", "most": MAX_NEW_TOKENS}
    ours: list[str] = []
    differing = [0]

    def with_waymark(batch: int) -> Cost:
        cost = study.rerun(f"batch-{batch}", args.threads)
        ours[:] = (path["output"] for path in study.rows(f"batch-{batch}/generations.parquet"))
        return cost

    with warm_peer("batched_generate", args.threads, **given) as ask:

        def with_peer(batch: int) -> Cost:
            cost, theirs = ask(batch=batch)
            differing.append(sum(a != b for a, b in zip(ours, theirs, strict=True)))
            fault = f"{differing[-1]} of the {len(ours)} outputs differ"
            require(differing[-1] <= (1 - EQUAL_OUTPUTS) * len(ours), fault)
            return cost

        our_batch = min(args.batches, key=lambda batch: with_waymark(batch).wall)
        their_batch = min(args.batches, key=lambda batch: with_peer(batch).wall)
        sides = {
            "start": partial(study.start_up, "one", args.threads),
            "whole": partial(with_waymark, our_batch),
            "peer": partial(with_peer, their_batch),
        }
        start, whole, theirs = map(median, interleaved(sides, args.repeats).values())

    own = whole - start
    header("generator", "best batch", "time", "paths/s", "Waymark's lead", "target")
    row("Waymark", our_batch, own, f"{len(ours) / own.wall:,.0f}", "", "")
    verdict = targets.at_least("generation", theirs.wall / own.wall, TARGET)
    speed = f"{len(ours) / theirs.wall:,.0f}"
    row("`transformers`", their_batch, theirs, speed, ratio(theirs, own), verdict)
    lengths = [len(output.split()) for output in ours]
    print(
        f"\nAn output has {statistics.mean(lengths):.1f} tokens on average, and {max(lengths)} at "
        f"most; {max(differing)} differed. With start-up, Waymark's command takes {whole}."
    )


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--threads", type=positive, default=CORES)
    parser.add_argument("--prompts", type=positive, default=5000)
    parser.add_argument("--steps", type=positive, default=300, help="to train the model for")
    parser.add_argument("--batches", type=positive, nargs="+", default=[256, 512, 1024, 5000])
    args = parser.parse_args()
    if args.prompts > len(PAIRS):
        parser.error(f"the graph has only {len(PAIRS)} distinct prompts")

    print(f"Generating {args.prompts:,} paths on {args.threads} threads;", end=" ")
    print(f"medians of {args.repeats}. In brackets, by CPU time.\n")
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        compare(args, prepare(args, Path(folder)), targets)
    targets.finish()


if __name__ == "__main__":
    main()
