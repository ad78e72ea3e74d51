"""glossax's jobs, implemented in PyTorch with transformers. `commands.py` runs this, and it prints pieces a second.

The form `padded` follows transformers' examples. The form `tuned` groups sentences by length or joins them into full
rows, uses fused AdamW, and on a GPU compiles the model. Both use SDPA, and glossax's own file reader and tree decoder.
"""

import argparse
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from glossax.tasks.ud.mst import best_tree
from glossax.text import conllu
from glossax.text.conllu import Sentence

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROW_LENGTH = 128
SENTENCES_A_ROW = 4

Batch = dict[str, Tensor]


class Parser(nn.Module):
    """A tagger and biaffine parser with the same layer sizes as the preset `ud_plain`."""

    def __init__(self, model: str, tags: list[str], relations: list[str]) -> None:
        super().__init__()
        self.tags, self.relations = tags, relations
        self.encoder = transformers.AutoModel.from_pretrained(model, add_pooling_layer=False)
        width = self.encoder.config.hidden_size
        self.drop, self.tagger = nn.Dropout(0.2), nn.Linear(width, len(tags))
        self.project = nn.Sequential(nn.Linear(width, 1200), nn.LeakyReLU(0.1), nn.Dropout(0.2))
        self.arc, self.relation = nn.Linear(500, 500), nn.Linear(100, len(relations) * 101)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        states = self.encoder(batch["input_ids"], batch["attention_mask"]).last_hidden_state
        states = self.drop(states.take_along_dim(batch["starts"].clamp(min=0)[..., None], 1))
        dependents, heads, *for_relations = self.project(states).split([500, 500, 100, 100], -1)
        arcs = (self.arc(dependents) @ heads.mT).masked_fill(batch["starts"][:, None] < 0, -1e9)
        return self.tagger(states), arcs, *for_relations

    def relation_scores(self, dependents: Tensor, candidates: Tensor, heads: Tensor) -> Tensor:
        chosen = pad(candidates.take_along_dim(heads.clamp(min=0)[..., None], 1), (0, 1), value=1)
        return (self.relation(dependents).unflatten(-1, (-1, 101)) * chosen[:, :, None]).sum(-1)

    def loss(self, batch: Batch) -> Tensor:
        tags, arcs, dependents, candidates = self(batch)
        scores = {"upos": tags, "head": arcs, "deprel": self.relation_scores(dependents, candidates, batch["head"])}
        return sum(cross_entropy(one.flatten(0, 1), batch[name].flatten()) for name, one in scores.items())


class Peer:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.is_tuned = args, args.form == "tuned"
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
        self.sentences = list(conllu.iterate(args.input))

    def finetune(self) -> float:
        """Returns the training speed. Like glossax, it scores dev each epoch and saves the best model and output."""
        dev = list(conllu.iterate(self.args.dev))
        model = Parser(
            self.args.model,
            *(sorted({x for s in self.sentences for x in s.column(name)}) for name in ("upos", "deprel")),
        )
        examples = self._encoded(self.sentences)
        for example, sentence in zip(examples, self.sentences, strict=True):
            example["head"] = [-100, *sentence.heads]
            for name, labels in (("upos", model.tags), ("deprel", model.relations)):
                example[name] = [-100, *map(labels.index, sentence.column(name))]

        train = self._trainer(model, model.loss)
        rates = []
        best = -1
        for _ in range(self.args.epochs):
            groups = self._groups(examples, SENTENCES_A_ROW * self.args.rows)
            rates.append(train(map(_padded, random.sample(groups, len(groups)))))
            parsed = self._parse(model, dev)
            right = sum(a == b for x, y in zip(dev, parsed, strict=True) for a, b in zip(x.heads, y.heads, strict=True))
            if right > best:
                best = right
                torch.save([model.tags, model.relations, model.state_dict()], self.args.folder / "model.pt")
                (self.args.folder / "dev.conllu").write_text(conllu.to_text(parsed))
        return sum(rates) / len(rates)

    def mlm(self) -> float:
        model = transformers.AutoModelForMaskedLM.from_pretrained(self.args.model)
        lines = self.tokenizer([" ".join(sentence.words) for sentence in self.sentences], truncation=True).input_ids
        size = self.args.rows * (1 if self.is_tuned else SENTENCES_A_ROW)
        if self.is_tuned:
            joined = [id_ for line in lines for id_ in line]
            lines = [joined[first : first + ROW_LENGTH] for first in range(0, len(joined), ROW_LENGTH)]
        collate = transformers.DataCollatorForLanguageModeling(self.tokenizer)
        train = self._trainer(model, lambda batch: model(**batch).loss)
        return train(
            collate([{"input_ids": ids} for ids in random.choices(lines, k=size)]) for _ in range(self.args.steps)
        )

    def predict(self) -> float:
        tags, relations, weights = torch.load(self.args.folder / "model.pt", weights_only=True)
        model = Parser(self.args.model, tags, relations)
        model.load_state_dict(weights)
        self._parse(model.to(DEVICE), self.sentences[:64])
        start = time.perf_counter()
        self._parse(model, self.sentences)
        seconds = time.perf_counter() - start
        return sum(len(example["input_ids"]) for example in self._encoded(self.sentences)) / seconds

    def _trainer(self, model: Any, loss: Callable[[Batch], Tensor]) -> Callable[[Iterable[Batch]], float]:
        """Returns a function that trains on batches and returns its pieces a second, after the first two batches."""
        optimizer = torch.optim.AdamW(model.to(DEVICE).parameters(), 1e-4, fused=self.is_tuned or None)
        if self.is_tuned and DEVICE == "cuda":
            model.compile(dynamic=True)

        def train(batches: Iterable[Batch]) -> float:
            model.train()
            for step, batch in enumerate(batches):
                if step <= 2:
                    _wait()
                    pieces, start = 0, time.perf_counter()
                with self._precision():
                    value = loss({name: values.to(DEVICE) for name, values in batch.items()})
                value.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
                pieces += int(batch["attention_mask"].sum())
            _wait()
            return pieces / (time.perf_counter() - start)

        return train

    @torch.inference_mode()
    def _parse(self, model: Parser, sentences: Sequence[Sentence]) -> list[Sentence]:
        model.eval()
        parsed = list(sentences)
        for group in self._groups(self._encoded(sentences), 2 * SENTENCES_A_ROW * self.args.rows):
            with self._precision():
                tags, arcs, *rest = model({name: values.to(DEVICE) for name, values in _padded(group).items()})
                sizes, scores = [len(example["starts"]) for example in group], arcs.float().cpu().numpy()
                trees = [{"": [0, *best_tree(own[1:size, :size])]} for own, size in zip(scores, sizes, strict=True)]
                relations = model.relation_scores(*rest, _padded(trees)[""].to(DEVICE)).argmax(-1).tolist()
            for example, tree, *chosen in zip(group, trees, tags.argmax(-1).tolist(), relations, strict=True):
                (index,), words = example["index"], slice(1, len(example["starts"]))
                columns = {
                    "upos": [model.tags[tag] for tag in chosen[0][words]],
                    "deprel": [model.relations[relation] for relation in chosen[1][words]],
                    "head": list(map(str, tree[""][words])),
                }
                parsed[index] = parsed[index].with_columns(columns)
        return parsed

    def _encoded(self, sentences: Sequence[Sentence]) -> list[dict[str, list[int]]]:
        encoded = self.tokenizer([sentence.words for sentence in sentences], is_split_into_words=True)
        examples = []
        for index, (sentence, ids) in enumerate(zip(sentences, encoded.input_ids, strict=True)):
            firsts = {word: place for place, word in reversed(list(enumerate(encoded.word_ids(index))))}
            starts = [0, *(firsts.get(word, 0) for word in range(len(sentence)))]
            examples.append({"input_ids": ids, "attention_mask": [1] * len(ids), "starts": starts, "index": [index]})
        return examples

    def _groups(self, examples: list[dict[str, list[int]]], size: int) -> list[list[dict[str, list[int]]]]:
        order = random.sample(examples, len(examples))
        if self.is_tuned:
            order.sort(key=lambda example: len(example["input_ids"]))
        return [order[first : first + size] for first in range(0, len(order), size)]

    def _precision(self) -> torch.autocast:
        return torch.autocast(DEVICE, getattr(torch, self.args.precision), enabled=self.args.precision != "float32")


def _padded(examples: Sequence[dict[str, list[int]]]) -> Batch:
    def column(name: str) -> Iterator[list[int]]:
        longest = max(len(example[name]) for example in examples)
        filler = 0 if name in ("input_ids", "attention_mask") else -100
        return (example[name] + [filler] * (longest - len(example[name])) for example in examples)

    return {name: torch.tensor(list(column(name))) for name in examples[0]}


def _wait() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("finetune", "mlm", "predict"))
    parser.add_argument("--form", choices=("padded", "tuned"), required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--precision", required=True)
    for name in ("input", "dev", "folder"):
        parser.add_argument(f"--{name}", type=Path)
    for name in ("rows", "epochs", "steps"):
        parser.add_argument(f"--{name}", type=int)
    args = parser.parse_args()
    random.seed(0)
    print(getattr(Peer(args), args.job)())


if __name__ == "__main__":
    main()
