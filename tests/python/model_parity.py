"""Repeats Waymark's training and generation in `transformers`, for the worker's tests to compare.

Reads a JSON list of cases on standard input and prints a JSON list of what it measured.
"""

import functools
import json
import math
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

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


def dropout_mask(params: dict[str, Any], step: int, site: int, shape: torch.Size) -> torch.Tensor:
    """Waymark's mask, which is a hash of each activation's place."""

    def mix(value: Any) -> Any:
        value = (value ^ value >> 16) * 0x21F0AAAD % 2**32
        value = (value ^ value >> 15) * 0x735A2D97 % 2**32
        return value ^ value >> 15

    def key(*words: Any) -> Any:
        return functools.reduce(lambda key, word: mix((key + 0x9E3779B9) % 2**32 ^ word), words, 0)

    row, position, column = torch.meshgrid(*map(torch.arange, shape), indexing="ij")
    kept = mix(key(params["seed"], 0, step, row, position) ^ key(site, column))
    kept = kept >= int(params["dropout"] * 2**32)
    assert abs(kept.float().mean() - (1 - params["dropout"])) < 0.05
    return kept / (1 - params["dropout"])


def regularise(model: Any, params: dict[str, Any], step: Callable[[], int]) -> None:
    def smoothed(logits: Any, labels: Any, *_: Any, **__: Any) -> torch.Tensor:
        pairs = logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten()
        return torch.nn.functional.cross_entropy(*pairs, label_smoothing=params["label_smoothing"])

    def drop(site: int, _: Any, __: Any, output: torch.Tensor) -> torch.Tensor:
        return output * dropout_mask(params, step(), site, output.shape)

    if "label_smoothing" in params:
        model.loss_function = smoothed
    branches = [
        part for block in model.model.layers for part in (block.self_attn.o_proj, block.mlp)
    ]
    for site, branch in enumerate(branches if "dropout" in params else []):
        branch.register_forward_hook(functools.partial(drop, site))


def optimizers(model: Any, params: dict[str, Any]) -> list[torch.optim.Optimizer]:
    name, lr, decay = params.get("optimizer"), params["lr"], params["weight_decay"]
    hidden = [p for p in model.model.layers.parameters() if p.dim() == 2 and name == "muon"]
    others = [p for p in model.parameters() if all(p is not own for own in hidden)]
    groups = [
        {"params": [p for p in others if p.dim() > 1]},
        {"params": [p for p in others if p.dim() == 1], "weight_decay": 0.0},
    ]
    if name == "sgd":
        return [torch.optim.SGD(groups, lr, params.get("momentum", 0.9), weight_decay=decay)]
    adamw = torch.optim.AdamW(groups, lr, (params["beta1"], params["beta2"]), weight_decay=decay)
    if not hidden:
        return [adamw]
    momentum = params.get("momentum", 0.95)
    return [adamw, torch.optim.Muon(hidden, lr, decay, momentum, adjust_lr_fn="match_rms_adamw")]


def scheduler(optimizer: torch.optim.Optimizer, params: dict[str, Any], steps: int) -> Any:
    warmup = params.get("warmup_steps", math.ceil(params["warmup"] * steps))
    if "decay_share" in params:
        decay = math.ceil(params["decay_share"] * steps)
        return transformers.get_wsd_schedule(
            optimizer, warmup, decay, steps, decay_type=params["schedule"]
        )
    name = params["schedule"].replace("constant", "constant_with_warmup")
    return transformers.get_scheduler(name, optimizer, warmup, steps)


def train(case: dict[str, Any]) -> dict[str, list[float]]:
    params, batches, model = case["params"], case["batches"], load(case["untrained"])
    schedules = [scheduler(own, params, len(batches)) for own in optimizers(model, params)]
    regularise(model, params, lambda: len(log["loss"]) + 1)
    log: dict[str, list[float]] = {"loss": [], "lr": [], "grad_norm": [], "router_loss": []}
    for batch in batches:
        loss, balance = batch_loss(model, batch)
        (loss + params["router_loss"] * balance).backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), params["clip"])
        log["loss"].append(loss.item())
        log["lr"].append(float(schedules[0].get_last_lr()[0]))
        log["grad_norm"].append(norm.item())
        log["router_loss"].append(balance.item())
        for schedule in schedules:
            # PyTorch's Muon orthogonalises in bf16, and Waymark's in f32.
            with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
                schedule.optimizer.step()
            schedule.step()
        model.zero_grad()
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
