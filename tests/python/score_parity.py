"""Reads a JSON list of {folder, prompt, continuation}, and scores each with `transformers`."""

import json
import sys

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer


def score(case):
    model = AutoModelForCausalLM.from_pretrained(case["folder"])
    tokenizer = AutoTokenizer.from_pretrained(case["folder"])
    prompt = len(tokenizer(case["prompt"]).input_ids)
    ids = tokenizer(case["prompt"] + case["continuation"], return_tensors="pt").input_ids
    labels = ids.clone()
    labels[0, :prompt] = -100
    result = model(ids, labels=labels)
    top = result.logits[0, prompt - 1].log_softmax(-1).topk(3)
    return {
        "logprob": -result.loss.item() * (ids.shape[1] - prompt),
        "top_tokens": [tokenizer.decode([token]) for token in top.indices],
        "top_logprobs": top.values.tolist(),
    }


transformers.logging.disable_progress_bar()
transformers.logging.set_verbosity_error()
with torch.no_grad():
    print(json.dumps([score(case) for case in json.load(sys.stdin)]))
