"""Times greedy generation beside transformers, in float32, for one prompt at a time and for a batch.

python benchmarks/generation.py distilbert/distilgpt2 google/flan-t5-small

Both write the same text. Compiling is timed apart, as the first call.
"""

import argparse
import functools
import json
import time

import timing
import torch
import transformers

from glossax.models import decoder
from glossax.models.inference import Runner
from glossax.text.formats.texts.labelled import Labelled
from glossax.workflows import model_sources
from glossax.workflows.inference import generate, predict

_THINGS = ("boat", "river", "market", "school", "teacher", "village", "harvest", "road")
PROMPTS = [
    f"translate English to German: The {one} of my childhood was far older than the {other}, and nobody knew why"
    for one in _THINGS[:2]
    for other in _THINGS
]


def ours(runner: Runner, prompts: list[str], pieces: int) -> list[str]:
    examples = [Labelled(texts=[prompt], place="a prompt") for prompt in prompts]
    return generate.continuations(runner, examples, generate.Options(max_new_pieces=pieces), ())


def theirs(
    peer: torch.nn.Module, tokenizer: transformers.PreTrainedTokenizerBase, prompts: list[str], pieces: int
) -> list[str]:
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    with torch.inference_mode():
        ids = peer.generate(**inputs, max_new_tokens=pieces, do_sample=False, pad_token_id=tokenizer.pad_token_id)
    new = ids if peer.config.is_encoder_decoder else ids[:, inputs.input_ids.shape[1] :]
    return tokenizer.batch_decode(new, skip_special_tokens=True, clean_up_tokenization_spaces=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--pieces", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    for name in args.models:
        runner = predict.default_runner(model_sources.find_model(name).load(), "float32")
        reads_source = decoder.reads_source(runner.model.config)
        kind = transformers.AutoModelForSeq2SeqLM if reads_source else transformers.AutoModelForCausalLM
        peer = kind.from_pretrained(name, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="right" if reads_source else "left")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        for prompts in (PROMPTS[:1], PROMPTS):
            writers = {
                "glossax": functools.partial(ours, runner),
                "transformers": functools.partial(theirs, peer, tokenizer),
            }
            started, texts = time.perf_counter(), writers["glossax"](prompts, args.pieces)
            report = {"model": name, "prompts": len(prompts), "first_seconds": round(time.perf_counter() - started, 1)}
            report["same_text"] = texts == writers["transformers"](prompts, args.pieces)
            turns = {
                key: lambda write=write, own=prompts: len(write(own, args.pieces)) for key, write in writers.items()
            }
            rates = timing.rates(turns, args.rounds)
            report |= {
                "seconds": timing.spread(len(prompts) / rates["glossax"]),
                "times_transformers": timing.spread(rates["glossax"] / rates["transformers"]),
            }
            print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
