"""Trains from Waymark's untrained checkpoint, with `transformers`, its compilation, or lean.py."""

import random
from collections.abc import Callable

import torch  # Before pyarrow, which would load a libstdc++ that may be too old for it.
import transformers
from lean import Lean
from pyarrow import parquet
from serving import arguments, serve
from torch import Tensor


def blocks(corpus: str, start: str, block: int) -> Tensor:
    """The samples, shuffled, joined and cut."""
    rows = parquet.read_table(corpus).to_pylist()
    texts = [row.get("text") or f"{row['prompt']} {row['answer']}" for row in rows]
    random.Random(0).shuffle(texts)
    tokenizer = transformers.AutoTokenizer.from_pretrained(start)
    tokens = [token for sample in tokenizer(texts).input_ids for token in sample]
    return torch.tensor(tokens[: len(tokens) // block * block]).view(-1, block)


def prepare(side: str, corpus: str, rates: list[float]) -> Callable[[], object]:
    """Readies a run of one step for each of the learning rates."""
    given = arguments()
    data = blocks(corpus, given["start"], given["block"])
    model = transformers.LlamaForCausalLM.from_pretrained(given["start"], use_cache=False).train()
    lean = Lean(model, given["block"]) if side == "lean" else None
    forward = torch.compile(model) if side == "compiled" else model
    if side == "compiled":
        # Compiling is start-up. The empty gradient below replaces this pass's.
        first = data[: given["batch"]].clone()
        forward(first, labels=first).loss.backward()
    weights = lean.parameters() if lean else list(model.parameters())
    groups = [
        {"params": [weight for weight in weights if weight.dim() > 1], "weight_decay": 0.1},
        {"params": [weight for weight in weights if weight.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, 0.0, fused=True)
    # An empty step makes the optimiser's state, which is start-up; it is then set back to step 0.
    for weight in weights:
        weight.grad = torch.zeros_like(weight)
    optimizer.step()
    optimizer.zero_grad()
    for state in optimizer.state.values():
        state["step"].zero_()
    torch.manual_seed(0)
    order = torch.cat([torch.randperm(len(data)) for _ in rates]).split(given["batch"])

    def train() -> object:
        log = []
        for rate, rows in zip(rates, order, strict=False):
            tokens = data[rows]
            loss = lean.loss(tokens) if lean else forward(tokens, labels=tokens).loss
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            for group in optimizer.param_groups:
                group["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
            scored = tokens[:, 1:].numel()
            log.append({"loss": loss.item(), "grad_norm": norm.item(), "tokens": scored})
        return log

    return train


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    serve(prepare)
