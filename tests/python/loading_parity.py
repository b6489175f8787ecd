"""Saves tiny random models as `transformers` does, and probes them, for the worker's tests.

Reads a JSON list of cases on standard input and prints a JSON list of what it measured. A case
with a `config` is first made in its `folder`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from probe_reference import load, probe
from tokenizers import Tokenizer, processors
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast


def make(case: dict[str, Any]) -> None:
    folder = Path(case["folder"])
    inner = Tokenizer.from_file(f"{case['tokenizer']}/tokenizer.json")
    inner.add_special_tokens(["<s>", "</s>"])
    start = ("<s>", inner.token_to_id("<s>"))
    inner.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[start])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=inner, bos_token="<s>", eos_token="</s>")
    tokenizer.chat_template = case["template"]
    tokenizer.save_pretrained(folder, save_jinja_files=not case["legacy"])

    torch.manual_seed(0)
    # The real models, too, have more embeddings than tokens.
    config = AutoConfig.for_model(**case["config"], vocab_size=len(tokenizer) + 3)
    model = AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        parameter.data.normal_(1.0 if "norm" in name else 0.0, 0.25)
    # So many that some answers end early.
    model.generation_config.eos_token_id = [tokenizer.eos_token_id, *range(0, len(tokenizer), 12)]
    model.to(getattr(torch, case["dtype"])).save_pretrained(folder, max_shard_size=case["shard"])
    if case["legacy"]:
        saved = json.loads((folder / "config.json").read_text())
        rope = saved.pop("rope_parameters")
        saved["rope_theta"], rope["type"] = rope.pop("rope_theta"), rope.pop("rope_type")
        (folder / "config.json").write_text(json.dumps(saved | {"rope_scaling": rope}))


def measure(case: dict[str, Any]) -> list[dict[str, Any]]:
    if "config" in case:
        make(case)
    model, _ = load(case["folder"])
    tokenizer = PreTrainedTokenizerFast.from_pretrained(case["folder"])
    return [probe(model, tokenizer, row, case["max_new_tokens"]) for row in case["rows"]]


if __name__ == "__main__":
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    json.dump([measure(case) for case in json.load(sys.stdin)], sys.stdout)
