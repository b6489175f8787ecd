"""Continues prompts greedily with `generate`, a batch at a time."""

from functools import partial

import torch  # Before pyarrow, which would load a libstdc++ that may be too old for it.
import transformers
from pyarrow import parquet
from serving import arguments, serve
from transformers import AutoTokenizer, LlamaForCausalLM, PreTrainedTokenizerFast


def complete(
    model: LlamaForCausalLM,
    tokenizer: PreTrainedTokenizerFast,
    prompts: list[str],
    most: int,
    batch: int,
) -> list[str]:
    """The new text of each prompt, up to its end token. The prompts are of one length."""
    end, outputs = tokenizer.eos_token_id, []
    for given in torch.tensor(tokenizer(prompts).input_ids).split(batch):
        tokens = model.generate(
            given,
            attention_mask=torch.ones_like(given),
            do_sample=False,
            max_new_tokens=most,
            eos_token_id=end,
            pad_token_id=end,
        )
        for new in tokens[:, given.shape[1] :].tolist():
            outputs.append(new[: new.index(end) + 1] if end in new else new)
    return list(tokenizer.backend_tokenizer.decode_batch(outputs, skip_special_tokens=False))


def main() -> None:
    transformers.logging.disable_progress_bar()
    given = arguments()
    model = LlamaForCausalLM.from_pretrained(given["model"])
    tokenizer = AutoTokenizer.from_pretrained(given["model"])
    prompts = parquet.read_table(given["prompts"])["prompt"].to_pylist()
    complete(model, tokenizer, prompts[:1], given["most"], 1)
    serve(lambda batch: partial(complete, model, tokenizer, prompts, given["most"], batch))


if __name__ == "__main__":
    with torch.inference_mode():
        main()
