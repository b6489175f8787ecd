"""Checks the baselines of the pipelines folder that is its argument."""

import importlib.util
import sys
from pathlib import Path

import torch
import yaml

root = Path(sys.argv[1])
spec = importlib.util.spec_from_file_location("baselines", root / "scripts/baselines.py")
baselines = importlib.util.module_from_spec(spec)
spec.loader.exec_module(baselines)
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
