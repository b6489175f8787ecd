"""Makes Waymark's interventions in `transformers`, with hooks, for the worker's tests to compare.

Reads a JSON list of {folder, interventions, rows} and prints, for each row of each case, the
continuation's log-probability, the greedy text, and every hidden state of the prompt.
"""

import contextlib
import json
import sys

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

NEW_TOKENS = 6


def ablate(model, settings):
    block, size = model.model.layers[settings["layer"]], model.config.head_dim

    def without_heads(_, inputs):
        heads = inputs[0].unflatten(-1, (-1, size)).clone()
        heads[:, :, settings["heads"]] = 0
        return heads.flatten(-2)

    if "heads" in settings:
        return [block.self_attn.o_proj.register_forward_pre_hook(without_heads)]
    parts = {"attention": block.self_attn.o_proj, "feed_forward": block.mlp}
    chosen = [parts[settings["part"]]] if "part" in settings else parts.values()
    return [part.register_forward_hook(lambda _, __, output: output * 0) for part in chosen]


def knock_out(model, tokenizer, settings, row):
    offsets = tokenizer(row["prompt"], return_offsets_mapping=True).offset_mapping
    spans = []
    for part in row[settings["span"]]:
        start = row["prompt"].index(part)
        spans.append([n for n, (a, b) in enumerate(offsets) if a < start + len(part) and b > start])

    def masked(_, inputs, named):
        length = named["hidden_states"].shape[1]
        mask = torch.full((length, length), -torch.inf).triu(1)
        for span in spans:
            mask[span[-1] + 1 :, span] = -torch.inf
        return inputs, named | {"attention_mask": mask[None, None]}

    blocks = [model.model.layers[n] for n in settings.get("layers", range(len(model.model.layers)))]
    return [block.self_attn.register_forward_pre_hook(masked, with_kwargs=True) for block in blocks]


def readers(model):
    """The modules that read the residual stream before each layer, and after the last."""
    return [*model.model.layers, model.model.norm]


def patch(model, settings, source, length):
    def patched(_, inputs):
        stream = inputs[0].clone()
        for position in settings.get("positions", [-1]):
            stream[0, position % length] = source[settings["layer"]][position]
        return (stream, *inputs[1:])

    return [readers(model)[settings["layer"]].register_forward_pre_hook(patched)]


def run(model, ids):
    streams = []
    with contextlib.ExitStack() as hooks:
        for reader in readers(model):
            hooks.enter_context(
                reader.register_forward_pre_hook(lambda _, x: streams.append(x[0][0]))
            )
        logits = model(torch.tensor([ids]), use_cache=False).logits[0]
    return logits.log_softmax(-1), streams


def measure(model, tokenizer, interventions, row):
    def of_kind(kind):
        return [each[kind] for each in interventions if kind in each]

    prompt = tokenizer(row["prompt"]).input_ids
    handles = [handle for settings in of_kind("ablate") for handle in ablate(model, settings)]
    sources = [run(model, tokenizer(row[own["from"]]).input_ids)[1] for own in of_kind("patch")]
    for settings, source in zip(of_kind("patch"), sources, strict=True):
        handles += patch(model, settings, source, len(prompt))
    for settings in of_kind("knock_out"):
        handles += knock_out(model, tokenizer, settings, row)

    whole = tokenizer(row["prompt"] + row["continuation"]).input_ids
    logprobs, streams = run(model, whole)
    new = []
    while len(new) < NEW_TOKENS and tokenizer.eos_token_id not in new:
        new.append(int(run(model, prompt + new)[0][-1].argmax()))
    for handle in handles:
        handle.remove()
    return {
        "logprob": sum(logprobs[n - 1, whole[n]].item() for n in range(len(prompt), len(whole))),
        "output": tokenizer.decode(new),
        "states": torch.stack(streams)[:, : len(prompt)].flatten().tolist(),
    }


def case_of(case):
    model = AutoModelForCausalLM.from_pretrained(case["folder"], attn_implementation="eager")
    tokenizer = AutoTokenizer.from_pretrained(case["folder"])
    return [measure(model, tokenizer, case["interventions"], row) for row in case["rows"]]


torch.set_num_threads(1)
transformers.logging.disable_progress_bar()
with torch.no_grad():
    print(json.dumps([case_of(case) for case in json.load(sys.stdin)]))
