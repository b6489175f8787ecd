"""Computes SSR and SAS from the attentions and hidden states that `generate` returns."""

import resource
import sys
from functools import partial
from typing import Any

import torch  # Before pyarrow, which would load a libstdc++ that may be too old for it.
import transformers
from pyarrow import parquet
from serving import arguments, serve
from torch.nn.functional import normalize
from transformers import AutoModelForCausalLM, AutoTokenizer

Row = dict[str, Any]


class Scorer:
    def __init__(self, folder: str, most: int) -> None:
        self.model = AutoModelForCausalLM.from_pretrained(
            folder, attn_implementation="eager", dtype=torch.float32
        )
        self.tokenizer, self.most = AutoTokenizer.from_pretrained(folder), most

    def text(self, row: Row) -> str:
        turns = [("system", row["system"]), ("user", row["prompt"])]
        messages = [{"role": role, "content": content} for role, content in turns]
        text = self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True
        )
        return f"{text}{row['reply_start']}"

    def directions(self, passages: list[str]) -> dict[str, torch.Tensor]:
        """Encodes each distinct passage once, with others of its length, and with no logits."""
        ordered = sorted(set(passages), key=lambda text: (len(self.tokenizer.encode(text)), text))
        found: dict[str, torch.Tensor] = {}
        for first in range(0, len(ordered), 32):
            texts = ordered[first : first + 32]
            given = self.tokenizer(texts, padding=True, return_tensors="pt")
            output = self.model.model(**given, output_hidden_states=True, use_cache=False)
            # The first token of each is the attention sink.
            kept = given.attention_mask * (given.attention_mask.cumsum(1) > 1)
            sums = (output.hidden_states[-2] * kept[..., None]).sum(1)
            found.update(zip(texts, normalize(sums), strict=True))
        return found

    def score(self, rows: list[Row], directions: dict[str, torch.Tensor]) -> list[Row]:
        texts = [self.text(row) for row in rows]
        given = self.tokenizer(
            texts,
            padding=True,
            padding_side="left",
            add_special_tokens=False,
            return_offsets_mapping=True,
            return_tensors="pt",
        )
        offsets, size = given.pop("offset_mapping"), given.input_ids.shape[1]
        # One step more than the limit gives the hidden state of the last token.
        output = self.model.generate(
            **given,
            do_sample=False,
            max_new_tokens=self.most + 1,
            output_attentions=True,
            output_hidden_states=True,
            return_dict_in_generate=True,
        )
        scores = []
        for at, (row, text) in enumerate(zip(rows, texts, strict=True)):
            new = [*output.sequences[at, size:].tolist()[: self.most], self.tokenizer.eos_token_id]
            count = new.index(self.tokenizer.eos_token_id)
            if count == 0:
                continue
            core, first = torch.zeros(size, dtype=torch.bool), text.index(row["prompt"])
            for start, end, chosen in zip(
                row["span_starts"], row["span_ends"], row["core"], strict=True
            ):
                if chosen:
                    raw = row["prompt"].encode()
                    left, right = (first + len(raw[:byte].decode()) for byte in (start, end))
                    core |= (offsets[at, :, 0] < right) & (offsets[at, :, 1] > left)
            steps = output.attentions[:count]
            weights = torch.stack([layer[at, :, -1, :size] for step in steps for layer in step])
            states = torch.stack([step[-2][at, -1] for step in output.hidden_states[1 : count + 1]])
            passages = torch.stack([directions[passage] for passage in row["passages"]])
            cosines = normalize(states) @ passages[torch.tensor(row["support"])].T
            scores.append(
                {
                    "output": self.tokenizer.decode(new[:count]),
                    "ssr": 2 * weights[..., core].sum(-1).mean().item() - 1,
                    "sas": cosines.amax(1).mean().item(),
                }
            )
        return scores

    def run(self, rows: list[Row], batch: int) -> dict[str, Any]:
        """The scores, and the peak memory of this process so far in MB."""
        directions = self.directions([passage for row in rows for passage in row["passages"]])
        parts = (rows[first : first + batch] for first in range(0, len(rows), batch))
        scores = [score for part in parts for score in self.score(part, directions)]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {"scores": scores, "peak": peak * (1 if sys.platform == "darwin" else 1024) / 1e6}


def main() -> None:
    transformers.logging.disable_progress_bar()
    given = arguments()
    prompts, contexts = (
        parquet.read_table(f"{given['context']}/{name}.parquet").to_pylist()
        for name in ("prompts", "contexts")
    )
    rows = [context | prompt for prompt, context in zip(prompts, contexts, strict=True)]
    scorer = Scorer(given["model"], given["most"])
    scorer.directions(["A first pass, which is not timed."])
    serve(lambda batch: partial(scorer.run, rows, batch))


if __name__ == "__main__":
    with torch.inference_mode():
        main()
