"""Computes what `model.probe` does, and SSR and SAS, from all that `transformers` returns.

The argument is a JSON file of `model` (a folder), `max_new_tokens` and `rows` (the columns of the
prompts, and perhaps `core` and `support`). It prints a JSON list, with an object for each row.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn.functional import cosine_similarity
from transformers import AutoModelForCausalLM, AutoTokenizer


def load(folder: str) -> tuple[Any, Any]:
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    return model, AutoTokenizer.from_pretrained(folder)


def encode(tokenizer: Any, row: dict[str, Any]) -> tuple[list[int], torch.Tensor]:
    """The tokens of the prompt, and [tokens, spans] of whether each is in a span."""
    parts = [("system", row.get("system")), ("user", row["prompt"])]
    messages = [{"role": role, "content": content} for role, content in parts if content]
    text = tokenizer.apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
    )
    text += row.get("reply_start") or ""
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    inside = torch.zeros(len(encoded.input_ids), len(row["span_starts"]))
    # Python counts characters, and the spans count bytes.
    first, raw = text.index(row["prompt"].strip()), row["prompt"].encode()
    for span, ends in enumerate(zip(row["span_starts"], row["span_ends"], strict=True)):
        start, end = (first + len(raw[:at].decode().lstrip()) for at in ends)
        for token, (left, right) in enumerate(encoded.offset_mapping):
            inside[token, span] = left < end and start < right
    return encoded.input_ids, inside


def pooled(model: Any, tokenizer: Any, passage: str) -> torch.Tensor:
    encoded = tokenizer(passage, return_tensors="pt", return_special_tokens_mask=True)
    states = model.model(encoded.input_ids, output_hidden_states=True).hidden_states[-2]
    return states[0, 1:][encoded.special_tokens_mask[0, 1:] == 0].mean(0)


@torch.no_grad()
def probe(model: Any, tokenizer: Any, row: dict[str, Any], most: int) -> dict[str, Any]:
    prompt, inside = encode(tokenizer, row)
    given, size = torch.tensor([prompt]), len(prompt)
    whole = model.generate(
        given, attention_mask=torch.ones_like(given), do_sample=False, max_new_tokens=most
    )
    finished = bool(torch.isin(whole[0, -1], torch.tensor(model.generation_config.eos_token_id)))
    whole = whole[:, :-1] if finished else whole
    answer = whole[0, size:]

    # A second reading, with no cache, gives every attention matrix whole.
    seen = model(
        whole, output_attentions=True, output_hidden_states=True, logits_to_keep=len(answer) + 1
    )
    positions = torch.arange(size - 1, size - 1 + max(len(answer), 1))
    weights = torch.stack([layer[0][:, positions] for layer in seen.attentions])
    twice = weights[:, :, 0, :size].softmax(-1).mean(1)
    log_probs = seen.logits[0, :-1].log_softmax(-1)
    passages = torch.stack([pooled(model, tokenizer, passage) for passage in row["passages"]])
    states = seen.hidden_states[-2][0, size:]
    similarity = cosine_similarity(states[:, None], passages[None], dim=-1)
    reply = tokenizer(row.get("reply_start") or "", add_special_tokens=False).input_ids
    first_new, ratios = size - max(len(reply), 1), []
    for step, position in enumerate(positions):
        context = weights[:, :, step, :first_new].mean(-1)
        ratios.append(context / (context + weights[:, :, step, first_new : position + 1].mean(-1)))
    found = {
        "prompt_ids": prompt,
        "tokens": answer.tolist(),
        "output": tokenizer.decode(answer),
        "finished": finished,
        "log_probs": log_probs.gather(1, answer[:, None]).flatten().tolist(),
        "max_probs": log_probs.exp().amax(-1).tolist(),
        "span_tokens": inside.sum(0).long().tolist(),
        "attention": (weights[..., :size] @ inside).mean(2).flatten().tolist(),
        "uniform": (inside.sum(0) * (1 / (positions + 1)).mean()).tolist(),
        "similarity": similarity.flatten().tolist(),
        "double_softmax": (twice @ inside).flatten().tolist(),
        "lookback_ratios": torch.stack(ratios).mean(0).flatten().tolist(),
        "mean_hidden_state": states.mean(0).tolist() if len(answer) > 0 else [],
    }
    if "core" in row and len(answer) > 0:
        core = torch.zeros(whole.shape[1], dtype=torch.bool)
        core[:size] = inside[:, torch.tensor(row["core"])].any(1)
        found["ssr"] = (weights[..., core].sum(-1) - weights[..., ~core].sum(-1)).mean().item()
        last, prompt_core = twice[-4:].mean(0), core[:size]
        found["ssr_released"] = (last[prompt_core].sum() - last[~prompt_core].sum()).item()
        found["sas"] = similarity[:, torch.tensor(row["support"])].amax(1).mean().item()
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    request = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    loaded = load(request["model"])
    most = request["max_new_tokens"]
    json.dump([probe(*loaded, row, most) for row in request["rows"]], sys.stdout)
