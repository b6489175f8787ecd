"""Repeats a run of `model.ppo` on `transformers`, for the worker's tests to compare.

It takes the run's random draws and nothing else from Waymark, and works one rollout at a time, with
no padding or cache. The graph is a chain, in which each node leads to the next. Reads a JSON list
of cases on standard input and prints a JSON list of what it measured.
"""

import json
import sys
from collections import defaultdict
from itertools import pairwise
from statistics import fmean
from typing import Any

import torch
import transformers
from model_parity import load
from safetensors.torch import load_file
from torch.distributions import Categorical, kl_divergence
from torch.nn.utils import parametrize


class LowRank(torch.nn.Module):
    def __init__(self, down: torch.Tensor, up: torch.Tensor, scale: float) -> None:
        super().__init__()
        self.down, self.up, self.scale = torch.nn.Parameter(down), torch.nn.Parameter(up), scale

    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight + self.scale * self.up @ self.down


def adapt(model: Any, lora: dict[str, Any], state: dict[str, torch.Tensor]) -> None:
    model.requires_grad_(False)
    for name, layer in list(model.named_modules()):
        if name.endswith("_proj"):
            down = state[f"{name}.weight.down"]
            up = torch.zeros(layer.out_features, lora["rank"])
            change = LowRank(down, up, lora["alpha"] / lora["rank"])
            parametrize.register_parametrization(layer, "weight", change)


def judge(words: list[str], source: int, target: int) -> dict[str, float]:
    path = [int(word) if word.isdigit() else None for word in words if word != "END"]
    edges = [a is not None and b == a + 1 for a, b in pairwise(path)]
    arrived = "END" in words and None not in path and path[:1] + path[-1:] == [source, target]
    correct = arrived and all(edges)
    return {
        "valid_edges": fmean(edges) if edges else correct,
        "arrived": arrived,
        "correct": correct,
        "shortest": correct and len(edges) == target - source,
        "hops": len(edges),
        "extra_hops": max(0, len(edges) - (target - source)),
    }


class Run:
    def __init__(self, case: dict[str, Any]) -> None:
        self.case, self.params = case, case["params"]
        self.model, self.reference = load(case["start"]), load(case["start"])
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(case["start"])
        if self.params["lora"]:
            adapt(self.model, self.params["lora"], load_file(case["state"]))
        self.head = torch.zeros(self.model.config.hidden_size, requires_grad=True)
        self.bias = torch.zeros(1, requires_grad=True)
        self.trained = [p for p in self.model.parameters() if p.requires_grad]
        self.trained += [self.head, self.bias]
        groups = [
            {"params": [p for p in self.trained if p.dim() > 1]},
            {"params": [p for p in self.trained if p.dim() == 1], "weight_decay": 0.0},
        ]
        decay = self.params["weight_decay"]
        self.optimizer = torch.optim.AdamW(groups, self.params["lr"], weight_decay=decay)
        self.measured: dict[str, list[float]] = defaultdict(list)

    def read(self, model: Any, tokens: list[int], count: int) -> tuple[Any, torch.Tensor]:
        """The policy and the value after each of the last `count` tokens."""
        hidden = model.model(torch.tensor([tokens])).last_hidden_state[0, -count:]
        policy = Categorical(logits=model.lm_head(hidden) / self.params["temperature"])
        return policy, hidden @ self.head + self.bias

    @torch.no_grad()
    def roll_out(self, row: int, draws: list[float]) -> dict[str, Any]:
        prompt = self.tokenizer(self.case["prompts"][row]).input_ids
        new: list[int] = []
        for draw in draws:
            policy, _ = self.read(self.model, prompt + new, 1)
            new.append(int((policy.probs[0].double().cumsum(0) <= draw).sum()))
            if new[-1] == self.tokenizer.eos_token_id:
                break
        terms = judge(self.tokenizer.convert_ids_to_tokens(new), *self.case["ends"][row])
        reward = sum(weight * terms[term] for term, weight in self.params["reward"].items())
        for name, figure in (terms | {"reward": reward}).items():
            self.measured[name].append(figure)

        context, actions = prompt + new[:-1], torch.tensor(new)
        policy, values = self.read(self.model, context, len(new))
        reference, _ = self.read(self.reference, context, len(new))
        self.measured["kl"] += kl_divergence(policy, reference).tolist()
        self.measured["entropy"] += policy.entropy().tolist()
        old = policy.log_prob(actions)
        rewards = -self.params["kl"] * (old - reference.log_prob(actions))
        rewards[-1] += reward
        # GAE as the sum that defines it, and not by the recursion.
        gamma, decay = self.params["gamma"], self.params["gamma"] * self.params["lambda"]
        errors = rewards + gamma * torch.cat([values[1:], torch.zeros(1)]) - values
        weights = decay ** torch.arange(len(new))
        gae = torch.stack([errors[t:] @ weights[: len(new) - t] for t in range(len(new))])
        return {"context": context, "actions": actions, "old": old, "gae": gae, "to": gae + values}

    def update(self, rollouts: list[dict[str, Any]]) -> None:
        reads = [self.read(self.model, r["context"], len(r["actions"])) for r in rollouts]
        policy = Categorical(logits=torch.cat([policy.logits for policy, _ in reads]))
        values = torch.cat([values for _, values in reads])
        actions, old, gae, returns = (
            torch.cat([r[name] for r in rollouts]) for name in ("actions", "old", "gae", "to")
        )
        ratio, limit = (policy.log_prob(actions) - old).exp(), self.params["clip_range"]
        surrogate = torch.where(gae > 0, ratio.clamp(max=1 + limit), ratio.clamp(min=1 - limit))
        policy_loss = -(surrogate * gae).mean()
        value_loss = torch.nn.functional.mse_loss(values, returns) / 2
        bonus = self.params["entropy"] * policy.entropy().mean()
        (policy_loss + self.params["value_loss"] * value_loss - bonus).backward()
        norm = torch.nn.utils.clip_grad_norm_(self.trained, self.params["clip"])
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.measured["policy_loss"].append(policy_loss.item())
        self.measured["value_loss"].append(value_loss.item())
        self.measured["clip_fraction"].append(((ratio - 1).abs() > limit).float().mean().item())
        self.measured["grad_norm"].append(norm.item())

    def train(self) -> dict[str, list[float]]:
        steps, size = self.case["steps"], self.params["minibatch"]
        schedule = transformers.get_scheduler("linear", self.optimizer, 0, len(steps))
        log = defaultdict(list)
        for step in steps:
            rollouts = list(map(self.roll_out, step["rows"], step["draws"]))
            variance, mean = torch.var_mean(torch.cat([r["gae"] for r in rollouts]), correction=0)
            for rollout in rollouts:
                rollout["gae"] = (rollout["gae"] - mean) / (variance + 1e-8).sqrt()
            for order in step["orders"]:
                for first in range(0, len(order), size):
                    self.update([rollouts[index] for index in order[first : first + size]])
            schedule.step()
            for name, figures in self.measured.items():
                log[name].append(fmean(figures))
            self.measured.clear()
        return log


def repeat(case: dict[str, Any]) -> dict[str, Any]:
    run = Run(case)
    log = run.train()
    probe = run.tokenizer("please S 3 E 6 PATH 3 4", return_tensors="pt").input_ids
    return {
        "log": log,
        "logits": run.model(probe).logits.flatten().tolist(),
        "waymark_logits": load(case["trained"])(probe).logits.flatten().tolist(),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    json.dump([repeat(case) for case in json.load(sys.stdin)], sys.stdout)
