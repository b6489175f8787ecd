"""Repeats Waymark's training and generation in `transformers`, for the worker's tests to compare.

Reads a JSON list of cases on standard input and prints a JSON list of what it measured.
"""

import json
import math
import sys
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

IGNORED = -100


def load(folder: str) -> Any:
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def batch_loss(model: Any, batch: dict[str, Any]) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean cross-entropy and the load-balancing loss."""
    tokens = torch.tensor(batch["tokens"]).view(batch["rows"], -1)
    segments = torch.tensor(batch["segments"]).view_as(tokens)
    labels = torch.full_like(tokens, IGNORED)
    labels.view(-1)[torch.tensor(batch["scored"]) + 1] = torch.tensor(batch["targets"])
    count = len(batch["targets"])
    if batch["isolated"]:
        # Each sample goes through the model alone, so no mask is taken on trust.
        losses = [
            model(row[ids == n][None], labels=label[ids == n][None], num_items_in_batch=count).loss
            for row, ids, label in zip(tokens, segments, labels, strict=True)
            for n in range(1, int(ids.max()) + 1)
        ]
        return torch.stack(losses).sum(), torch.zeros(())
    if model.config.model_type != "mixtral":
        return model(tokens, attention_mask=segments > 0, labels=labels).loss, torch.zeros(())
    output = model(tokens, attention_mask=segments > 0, labels=labels, output_router_logits=True)
    return output.loss - model.router_aux_loss_coef * output.aux_loss, output.aux_loss


def train(case: dict[str, Any]) -> dict[str, list[float]]:
    params, batches, model = case["params"], case["batches"], load(case["untrained"])
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1]},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    betas = (params["beta1"], params["beta2"])
    optimizer = torch.optim.AdamW(groups, params["lr"], betas, weight_decay=params["weight_decay"])
    name = params["schedule"].replace("constant", "constant_with_warmup")
    warmup = math.ceil(params["warmup"] * len(batches))
    schedule = transformers.get_scheduler(name, optimizer, warmup, len(batches))
    log: dict[str, list[float]] = {"loss": [], "lr": [], "grad_norm": [], "router_loss": []}
    for batch in batches:
        loss, balance = batch_loss(model, batch)
        (loss + params["router_loss"] * balance).backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), params["clip"])
        log["loss"].append(loss.item())
        log["lr"].append(float(schedule.get_last_lr()[0]))
        log["grad_norm"].append(norm.item())
        log["router_loss"].append(balance.item())
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return log


@torch.no_grad()
def infer(case: dict[str, Any]) -> dict[str, Any]:
    model, tokenizer = load(case["trained"]), AutoTokenizer.from_pretrained(case["trained"])
    prompts = [tokenizer(prompt, return_tensors="pt") for prompt in case["prompts"]]
    outputs = []
    for prompt in prompts:
        tokens = model.generate(**prompt, do_sample=False, max_new_tokens=case["max_new_tokens"])
        outputs.append(tokenizer.decode(tokens[0, prompt.input_ids.shape[1] :]))
    model.save_pretrained(case["saved_again"])
    tokenizer.save_pretrained(case["saved_again"])
    return {
        "tokens": [prompt.input_ids[0].tolist() for prompt in prompts],
        "logits": [model(**prompt).logits.flatten().tolist() for prompt in prompts],
        "outputs": outputs,
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    json.dump([train(case) | infer(case) for case in json.load(sys.stdin)], sys.stdout)
