"""Checks the baselines of the pipelines folder that is its argument."""

import importlib
import math
import random
import sys
from collections import Counter
from pathlib import Path

import scipy.stats
import torch
import yaml

root = Path(sys.argv[1])
sys.path.insert(0, str(root / "scripts"))
baselines, entropy = map(importlib.import_module, ["baselines", "entropy"])
fragment = yaml.safe_load((root / "fragments/ssr-sas-answers.yaml").read_text())
encoders = fragment["params"]["encoders"]

QUESTIONS = [
    "who directed Heat",
    "what is the genre of the movie Hamburger Hill",
    "Who found Titan?",
    "who wrote Emma",
]
ANSWERS = ["Michael Mann", "War", "Titan was found by Christiaan Huygens, in 1655.", ""]
# bert-score 0.3.13 on transformers 4.57: score(ANSWERS, QUESTIONS, model_type="roberta-base").
BERTSCORE = [0.824877, 0.779414, 0.812984, 0.0]


def scores(scorer, folder):
    Path(folder).mkdir(exist_ok=True)
    return torch.tensor(baselines.score_all(scorer, QUESTIONS, ANSWERS, Path(folder)))


found = scores(baselines.bertscore(encoders["bertscore"]), "bertscore")
torch.testing.assert_close(found, torch.tensor(BERTSCORE), atol=1e-4, rtol=0)

# Padding changes nothing, and a second try computes only the batch that is missing.
divergence, calls = baselines.divergence(encoders["divergence"]), []
together = scores(divergence, "together")
baselines.BATCH = 1
torch.testing.assert_close(scores(divergence, "alone"), together, atol=1e-5, rtol=0)
Path("alone/2.json").unlink()
resumed = scores(lambda *pair: calls.append(pair) or divergence(*pair), "alone")
torch.testing.assert_close(resumed, together, atol=1e-5, rtol=0)
assert len(calls) == 1
assert divergence(QUESTIONS[:1], QUESTIONS[:1]).item() < 1e-4 < together.min()


# A text entails those that share its first letter and, one way only, all that come later.
def judge(pairs):
    return {(a, b) for a, b in pairs if a[0] == b[0] or a < b}


rng = random.Random(0)
texts = [letter + digit for letter in "abcd" for digit in "123"]
samples = [rng.choices(texts, k=rng.randint(1, 10)) for _ in range(200)]
for own, sizes in zip(samples, entropy.cluster_sizes(samples, judge), strict=True):
    assert sizes == list(Counter(text[0] for text in own).values())
    assert math.isclose(entropy.entropy(sizes), scipy.stats.entropy(sizes), abs_tol=1e-12)

contest = yaml.safe_load((root / "fragments/detector-contest.yaml").read_text())
real = entropy.judge_with(entropy.Entailment(contest["params"]["entailment"], "entailment"))
said = ["Michael Mann", "Ridley Scott", "It was Michael Mann.", "Michael Mann"]
assert entropy.cluster_sizes([[f"who directed Heat {own}" for own in said]], real) == [[3, 1]]
