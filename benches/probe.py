"""Times SSR and SAS on SmolLM2-135M beside `transformers`, and compares their peak memory.

Both answer the same MetaQA 1-hop prompts greedily, in f32 on the same threads, and must agree on
every answer and to 1e-3 on both scores. The peer has `generate` return attentions and hidden
states. It tries one prompt at a time and all at once, and is timed at the faster; its memory is
that of one at a time, which is the lower.

Start-up is left out of both times. Waymark's is that of `model.probe` and `qa.score` as whole
commands, less that of a probe of one word. The peer is a warm process, with the allocator settings
of Waymark's worker. WAYMARK_DATA must name a folder that has MetaQA.

Exits 1 unless Waymark is twice as fast, in less memory.
"""

import os
import statistics
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from common import (
    BENCHES,
    CORES,
    Cost,
    Study,
    Targets,
    header,
    interleaved,
    median,
    on_threads,
    options,
    positive,
    ratio,
    require,
    row,
    stage,
    warm_peer,
)

TARGET = 2
MAX_NEW_TOKENS = 50
MODEL = {
    "repo": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
}


def prepare(args: Namespace, folder: Path) -> Study:
    pq.write_table(pa.table({"prompt": ["word"]}), folder / "one.parquet")

    def probe(prompts: object, **parameters: object) -> dict[str, object]:
        inputs = {"model": "model", "prompts": prompts}
        return on_threads(args.threads, stage("model.probe", inputs, **parameters))

    drawn = {"sample": args.prompts, "reply_start": args.reply_start}
    stages = {
        "model": stage("model.load", {}, **MODEL),
        "context": stage("qa.context", {"questions": "metaqa1"}, **drawn),
        "one": probe({"path": "one.parquet"}, chat=False, max_new_tokens=1),
        "probe": probe("context", max_new_tokens=MAX_NEW_TOKENS),
        "score": stage("qa.score", {"probes": "probe", "contexts": "context/contexts.parquet"}),
    }
    sets = BENCHES.parent / "pipelines/fragments/question-sets.yaml"
    study = Study(args.waymark, folder, stages, include=[sets])
    study.run("one", "score", threads=args.threads)
    return study


def compare(args: Namespace, study: Study, targets: Targets) -> None:
    given = {"model": study.path("model"), "context": study.path("context"), "most": MAX_NEW_TOKENS}
    answers = study.rows("score/answers.parquet")

    def with_waymark() -> Cost:
        probe, score = (study.rerun(name, args.threads) for name in ("probe", "score"))
        return Cost(probe.wall + score.wall, probe.cpu + score.cpu, max(probe.peak, score.peak))

    with warm_peer("attentions", args.threads, **given) as ask:

        def with_peer(batch: int) -> Cost:
            cost, result = ask(batch=batch)
            for ours, theirs in zip(answers, result["scores"], strict=True):
                near = all(abs(ours[name] - theirs[name]) < 1e-3 for name in ("ssr", "sas"))
                require(near and ours["output"] == theirs["output"], f"{ours} is not {theirs}")
            return Cost(cost.wall, cost.cpu, result["peak"])

        tried = {batch: with_peer(batch) for batch in (1, args.prompts)}
        batch = min(tried, key=lambda batch: tried[batch].cpu)
        sides: dict[str, Callable[[], Cost]] = {
            "start": partial(study.start_up, "one", args.threads),
            "whole": with_waymark,
            "peer": partial(with_peer, batch),
        }
        start, whole, theirs = map(median, interleaved(sides, args.repeats).values())

    own, least = whole - start, tried[1].peak
    header("SSR and SAS by", "time", "Waymark's lead", "target", "peak memory", "target")
    row("Waymark", own, "", "", f"{own.peak:,.0f} MB", "")
    row(
        f"`transformers`, {batch} at a time",
        theirs,
        ratio(theirs, own),
        targets.at_least("probing", theirs.wall / own.wall, TARGET),
        f"{least:,.0f} MB",
        targets.check("the memory of probing", own.peak < least, "lower"),
    )
    probes = study.rows("probe/probes.parquet")
    asked = statistics.mean(probe["prompt_tokens"] for probe in probes)
    said = statistics.mean(len(probe["tokens"]) for probe in probes)
    print(
        f"\nA prompt has {asked:.0f} tokens on average, and an answer {said:.1f}. With all prompts "
        f"at once the peer takes {tried[args.prompts].peak:,.0f} MB. With start-up, Waymark's "
        f"commands take {whole}."
    )


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--threads", type=positive, default=CORES)
    parser.add_argument("--prompts", type=positive, default=6)
    parser.add_argument("--reply-start", default="ans:", help="what each answer goes on from")
    args = parser.parse_args()
    if not os.environ.get("WAYMARK_DATA"):
        sys.exit(
            "WAYMARK_DATA must name a folder that has MetaQA; see docs/studies/hallucination.md"
        )

    print(f"SSR and SAS of {args.prompts} prompts on {args.threads} threads;", end=" ")
    print(f"medians of {args.repeats}. In brackets, by CPU time.\n")
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        compare(args, prepare(args, Path(folder)), targets)
    targets.finish()


if __name__ == "__main__":
    main()
