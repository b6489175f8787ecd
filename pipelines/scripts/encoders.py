"""Pretrained encoders, each named by JSON with `repo` and `revision`."""

from typing import Any

import torch
import transformers
from torch import Tensor


class Encoder:
    """A pretrained model and its tokenizer."""

    def __init__(self, spec: dict[str, Any], auto_class: str, **config: int) -> None:
        repo, revision = spec["repo"], spec.get("revision") or "main"
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(repo, revision=revision)
        loader = getattr(transformers, auto_class)
        model = loader.from_pretrained(repo, revision=revision, dtype=torch.float32, **config)
        self.model = model.to("cuda" if torch.cuda.is_available() else "cpu").eval()

    def tokens(self, *texts: list[str]) -> dict[str, Tensor]:
        """One batch, of single texts or of pairs."""
        batch = self.tokenizer(*texts, padding=True, truncation=True, return_tensors="pt")
        return dict(batch.to(self.model.device))

    def states(self, texts: list[str]) -> tuple[Tensor, Tensor]:
        """The last hidden states, [texts, tokens, width], and which tokens are not padding."""
        batch = self.tokens(texts)
        return self.model(**batch).last_hidden_state, batch["attention_mask"].bool()


class Entailment(Encoder):
    """A model of natural language inference."""

    def __init__(self, spec: dict[str, Any], label: str) -> None:
        super().__init__(spec, "AutoModelForSequenceClassification")
        labels = {name.lower(): index for index, name in self.model.config.id2label.items()}
        if label not in labels:
            raise SystemExit(f"{spec['repo']} has no label `{label}`, only {', '.join(labels)}")
        self.label: int = labels[label]

    def probabilities(self, premises: list[str], hypotheses: list[str]) -> Tensor:
        """Those of each label, as [pairs, labels]."""
        # BART reads its class at the last end token, and refuses a batch where their counts differ.
        end = self.tokenizer.eos_token or self.tokenizer.sep_token
        pairs = ([text.replace(end, " ") for text in texts] for texts in (premises, hypotheses))
        logits: Tensor = self.model(**self.tokens(*pairs)).logits
        return logits.softmax(-1)
