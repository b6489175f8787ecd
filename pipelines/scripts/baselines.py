"""Scores each answer against its question with an encoder, as a `command` stage.

Reads `id`, `question` and `answer` from $IN_TEXTS, and writes `id` and a column named
$WITH_BASELINE to $OUT/scores.parquet. $WITH_ENCODER is JSON with `repo`, `revision` and, for
BERTScore, `layer`.
"""

import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Before pyarrow, which would load the system's C++ library where conda's PyTorch needs its own.
import torch  # isort: skip
import pyarrow as pa
import pyarrow.parquet as pq
from encoders import Encoder, Entailment
from torch import Tensor
from torch.nn.functional import normalize

BATCH = 16

Scorer = Callable[[list[str], list[str]], Tensor]


def bertscore(spec: dict[str, Any]) -> Scorer:
    """The F1 of Zhang et al. (2020), without weights or rescaling. High is similar."""
    encoder = Encoder(spec, "AutoModel", num_hidden_layers=spec["layer"])

    def f1(question: Tensor, answer: Tensor) -> Tensor:
        if min(len(question), len(answer)) <= 2:
            return question.new_zeros(())
        # The start and end tokens can be matched, but are not scored themselves.
        cosines = normalize(answer, dim=-1) @ normalize(question, dim=-1).T
        precision, recall = cosines.amax(1)[1:-1].mean(), cosines.amax(0)[1:-1].mean()
        return 2 * precision * recall / (precision + recall)

    def unpadded(texts: list[str]) -> list[Tensor]:
        # To RoBERTa, a word with no space before it is another token.
        spaced = [f" {text}".rstrip() for text in texts]
        return [states[real] for states, real in zip(*encoder.states(spaced), strict=True)]

    def score(questions: list[str], answers: list[str]) -> Tensor:
        return torch.stack(list(map(f1, unpadded(questions), unpadded(answers))))

    return score


def divergence(spec: dict[str, Any]) -> Scorer:
    """A weighted sum of four distances between sentence embeddings. High is dissimilar."""
    encoder = Encoder(spec, "AutoModel")

    def embed(texts: list[str]) -> Tensor:
        states, real = encoder.states(texts)
        return normalize((states * real[..., None]).sum(1).double(), dim=-1)

    def score(questions: list[str], answers: list[str]) -> Tensor:
        question, answer = embed(questions), embed(answers)
        cosine = (question * answer).sum(-1).clamp(-1, 1)
        distance = (question - answer).norm(dim=-1) / (2 * math.sqrt(question.shape[-1]))
        both = torch.stack([question, answer]).softmax(-1)
        jensen_shannon = (both * (both / both.mean(0)).log()).sum(-1).mean(0)
        return 0.4 * (1 - cosine) + 0.2 * (distance + cosine.acos() / math.pi + jensen_shannon)

    return score


def contradiction(spec: dict[str, Any]) -> Scorer:
    """The probability that the answer, as hypothesis, contradicts the question, as premise."""
    model = Entailment(spec, "contradiction")
    return lambda questions, answers: model.probabilities(questions, answers)[:, model.label]


BASELINES = {"bertscore": bertscore, "divergence": divergence, "contradiction": contradiction}


def score_all(score: Scorer, questions: list[str], answers: list[str], resume: Path) -> list[float]:
    """Scores pairs of like length together. Each batch is kept in `resume` for the next try."""
    order = sorted(range(len(answers)), key=lambda row: len(questions[row]) + len(answers[row]))
    scores: dict[int, float] = {}
    for start in range(0, len(order), BATCH):
        rows, saved = order[start : start + BATCH], resume / f"{start}.json"
        if not saved.exists():
            with torch.inference_mode():
                values = score([questions[row] for row in rows], [answers[row] for row in rows])
            partial = saved.with_suffix(".partial")
            partial.write_text(json.dumps(values.tolist()))
            partial.replace(saved)
        scores.update(zip(rows, json.loads(saved.read_text()), strict=True))
    return [scores[row] for row in range(len(order))]


def main() -> None:
    name = os.environ["WITH_BASELINE"]
    if name not in BASELINES:
        raise SystemExit(f"there is no baseline `{name}`; choose from {', '.join(BASELINES)}")
    texts = pq.read_table(os.environ["IN_TEXTS"], partitioning=None)
    questions, answers = texts["question"].to_pylist(), texts["answer"].to_pylist()
    score = BASELINES[name](json.loads(os.environ["WITH_ENCODER"]))
    scores = score_all(score, questions, answers, Path(os.environ["RESUME"]))
    table = pa.table({"id": texts["id"], name: pa.array(scores, pa.float64())})
    pq.write_table(table, Path(os.environ["OUT"]) / "scores.parquet", compression="zstd")


if __name__ == "__main__":
    main()
