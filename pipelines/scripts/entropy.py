"""The discrete semantic entropy of Farquhar et al. (2024), as a `command` stage.

Reads `id`, `question` and a list of sampled `answers` from $IN_SAMPLES, and writes `id` and
`semantic_entropy` to $OUT/scores.parquet. $WITH_ENCODER names a model of entailment.
"""

import json
import math
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

# Before pyarrow, which would load the system's C++ library where conda's PyTorch needs its own.
import torch  # isort: skip
import pyarrow as pa
import pyarrow.parquet as pq
from encoders import Entailment

BATCH = 64

Pair = tuple[str, str]
Judge = Callable[[set[Pair]], set[Pair]]


def judge_with(model: Entailment) -> Judge:
    """A function that keeps the pairs whose likeliest label is entailment."""

    def judge(pairs: set[Pair]) -> set[Pair]:
        order, kept = sorted(pairs, key=lambda pair: (sum(map(len, pair)), pair)), set()
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            with torch.inference_mode():
                labels = model.probabilities(*map(list, zip(*batch, strict=True))).argmax(-1)
            kept |= {pair for pair, own in zip(batch, labels, strict=True) if own == model.label}
        return kept

    return judge


def cluster_sizes(samples: list[list[str]], judge: Judge) -> list[list[int]]:
    """For each question's texts, the sizes of their classes of mutual entailment.

    The first text that has no class starts one, and is compared with the others that have none.
    All questions take that step together, so that the model gets full batches.
    """
    left = [Counter(texts) for texts in samples]
    sizes: list[list[int]] = [[] for _ in samples]
    while any(left):
        firsts = [(next(iter(own)), own, at) for at, own in enumerate(left) if own]
        entailed = judge({(first, text) for first, own, _ in firsts for text in list(own)[1:]})
        mutual = judge({(text, first) for first, text in entailed})
        for first, own, at in firsts:
            members = [text for text in own if text == first or (text, first) in mutual]
            sizes[at].append(sum(own.pop(text) for text in members))
    return sizes


def entropy(sizes: list[int]) -> float:
    return sum(size / sum(sizes) * math.log(sum(sizes) / size) for size in sizes)


def main() -> None:
    rows = pq.read_table(os.environ["IN_SAMPLES"], partitioning=None)
    # An answer alone, such as a year, asserts nothing, so its question goes before it.
    samples = [[f"{row['question']} {own}" for own in row["answers"]] for row in rows.to_pylist()]
    judge = judge_with(Entailment(json.loads(os.environ["WITH_ENCODER"]), "entailment"))
    scores = pa.array(map(entropy, cluster_sizes(samples, judge)), pa.float64())
    table = pa.table({"id": rows["id"], "semantic_entropy": scores})
    pq.write_table(table, Path(os.environ["OUT"]) / "scores.parquet", compression="zstd")


if __name__ == "__main__":
    main()
