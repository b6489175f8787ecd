"""The path-compression study under fixed packing, as a researcher would write it in one script."""

import json
import math
import random
import statistics
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import networkx as nx  # type: ignore[import-not-found, import-untyped, unused-ignore]
import torch
from serving import arguments
from transformers import LlamaConfig, LlamaForCausalLM, get_cosine_schedule_with_warmup

BLOCK, BATCH, GENERATED_AT_ONCE = 128, 8, 1024

Paths = list[tuple[int, ...]]


def draw_graph(seed: int, nodes: int, communities: int, p_in: float, p_out: float) -> nx.DiGraph:
    size = nodes // communities
    return nx.planted_partition_graph(communities, size, p_in, p_out, seed, directed=True)


def split_paths(graph: nx.DiGraph, draw: random.Random) -> tuple[Paths, Paths]:
    """Holds out a tenth of each length, less those inside a training path; trains on 30%."""
    by_length = defaultdict(list)
    for _, found in nx.all_pairs_all_shortest_paths(graph):
        for path in (path for paths in found.values() for path in paths if len(path) > 1):
            by_length[len(path)].append(tuple(path))
    train, held = [], []
    for paths in by_length.values():
        draw.shuffle(paths)
        held += paths[: round(len(paths) / 10)]
        train += paths[round(len(paths) / 10) :]
    parts = {p[a:b] for p in train for a in range(len(p)) for b in range(a + 2, len(p) + 1)}
    return draw.sample(train, round(0.3 * len(train))), [path for path in held if path not in parts]


class Task:
    """One seed's data. A node is its own token, and four more follow."""

    def __init__(self, seed: int, sbm: dict[str, Any]) -> None:
        self.graph = draw_graph(seed, **sbm)
        self.distance = dict(nx.all_pairs_shortest_path_length(self.graph))
        self.train, self.test = split_paths(self.graph, random.Random(seed))
        self.start, self.goal, self.path, self.end = range(len(self.graph), len(self.graph) + 4)
        tokens = [token for path in self.train for token in (*self.prompt(path), *path, self.end)]
        self.blocks = torch.tensor(tokens[: len(tokens) // BLOCK * BLOCK]).view(-1, BLOCK)
        self.prompts = torch.tensor([self.prompt(path) for path in self.test])

    def prompt(self, path: tuple[int, ...]) -> list[int]:
        return [self.start, path[0], self.goal, path[-1], self.path]

    def score(self, model: LlamaForCausalLM) -> dict[str, float]:
        outputs = []
        for prompts in self.prompts.split(GENERATED_AT_ONCE):
            mask = torch.ones_like(prompts)
            with torch.inference_mode():
                tokens = model.generate(prompts, attention_mask=mask, max_new_tokens=24)
            outputs += tokens[:, prompts.shape[1] :].tolist()
        correct, ratios = 0, []
        for path, output in zip(self.test, outputs, strict=True):
            walk = output[: output.index(self.end)] if self.end in output else output
            hops = [self.distance.get(u, {}).get(v, 0) for u, v in pairwise(walk)]
            arrived = self.end in output and walk[:1] + walk[-1:] == [path[0], path[-1]]
            correct += arrived and all(hop == 1 for hop in hops)
            if any(hops):
                ratios.append(sum(map(bool, hops)) / sum(hops))
        ratio = statistics.fmean(ratios) if ratios else math.nan
        return {"generations": len(outputs), "accuracy": correct / len(outputs), "ratio": ratio}


def run_seed(seed: int, given: dict[str, Any]) -> list[dict[str, float]]:
    torch.manual_seed(seed)
    task, shape = Task(seed, given["graph"]), given["model"]
    config = LlamaConfig(
        vocab_size=task.end + 1,
        hidden_size=shape["width"],
        intermediate_size=16 * math.ceil(2.8 * shape["width"] / 16),
        num_hidden_layers=shape["layers"],
        num_attention_heads=shape["heads"],
        rms_norm_eps=1e-5,
        bos_token_id=None,
        eos_token_id=task.end,
    )
    model = LlamaForCausalLM(config)
    model.generation_config.pad_token_id = task.end
    weights = list(model.parameters())
    groups = [
        {"params": [weight for weight in weights if weight.dim() > 1], "weight_decay": 0.1},
        {"params": [weight for weight in weights if weight.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, shape["lr"], fused=True)
    steps = given["epochs"] * math.ceil(len(task.blocks) / BATCH)
    schedule = get_cosine_schedule_with_warmup(optimizer, math.ceil(0.03 * steps), steps)
    rows = []
    for epoch in range(1, given["epochs"] + 1):
        model.train()
        losses = []
        for tokens in task.blocks[torch.randperm(len(task.blocks))].split(BATCH):
            loss = model(tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            losses.append(loss.item())
        trained = {"loss": statistics.fmean(losses), "tokens": task.blocks[:, 1:].numel()}
        rows.append({"seed": seed, "epoch": epoch, **trained, **task.score(model.eval())})
    return rows


def plot(runs: list[list[dict[str, float]]], column: str, top: float) -> str:
    def line(run: list[dict[str, float]]) -> str:
        points = (f"{400 * r['epoch'] / len(run)},{200 * (1 - r[column] / top)}" for r in run)
        return f'<polyline points="{" ".join(points)}" fill="none" stroke="black"/>'

    return f'<h2>{column}</h2><svg width="400" height="200">{"".join(map(line, runs))}</svg>'


def main() -> None:
    started, given = time.perf_counter(), arguments()
    runs = [run_seed(seed, given) for seed in given["seeds"]]
    drops = [max(row["accuracy"] for row in run) - run[-1]["accuracy"] for run in runs]
    finding = f"Accuracy falls by {statistics.fmean(drops):.3f} (sd {statistics.stdev(drops):.3f})."
    plots = plot(runs, "accuracy", 1) + plot(runs, "ratio", 1) + plot(runs, "loss", 5)
    Path(given["report"]).write_text(f"<p>{finding}</p>{plots}", encoding="utf-8")
    rows = [row for run in runs for row in run]
    print(json.dumps({"rows": rows, "after_imports": time.perf_counter() - started}))


if __name__ == "__main__":
    main()
