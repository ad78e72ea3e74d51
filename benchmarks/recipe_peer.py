"""The frozen recipe's network in PyTorch, for `recipe.py`, with fused LSTMs and fused AdamW.

It has the same layers and losses, except for two small ones: the scores of distances, and those of single features.
"""

import itertools
import random
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from timing import Turn
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, leaky_relu, pad

from glossax.tasks.features.inventories import FIRST_KNOWN, LETTERS, WORDS
from glossax.text import packing
from glossax.text.packing import IGNORE, Arrays

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
COLUMNS = ("tags", "xpos", "feats", "lemma")


class Network(nn.Module):
    def __init__(self, counts: Mapping[str, int], width: int, vectors: tuple[int, ...]) -> None:
        super().__init__()
        self.mix, self.projection = nn.Parameter(torch.zeros(vectors[0], 1)), nn.Linear(vectors[1], 256)
        self.letters, self.ngrams = nn.Embedding(FIRST_KNOWN + counts[LETTERS], 32), nn.Linear(4 * 32, 320)
        self.words, self.drop = nn.Embedding(FIRST_KNOWN + counts[WORDS], 192), nn.Dropout(0.36)
        self.shared = nn.LSTM(768, width // 2, 2, batch_first=True, dropout=0.36, bidirectional=True)
        self.own = nn.LSTM(width + 64, width // 2, batch_first=True, bidirectional=True)
        columns = [name for name in COLUMNS if name in counts]
        self.early = nn.ModuleDict({name: nn.Linear(width + 768, counts[name]) for name in columns})
        self.late = nn.ModuleDict({name: nn.Linear(width, counts[name]) for name in columns if name != "lemma"})
        self.told = nn.ModuleDict({name: nn.Linear(counts[name], 64) for name in ("tags", "feats") if name in counts})
        self.project, self.arc = nn.Linear(width, 1200), nn.Linear(500, 500)
        self.relation = nn.Linear(100, counts["relations"] * 101)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """Returns the loss."""
        mixed = (batch["vectors"].float() * self.mix.softmax(0)).sum(-2)
        ngrams = pad(self.letters(batch[LETTERS]), (0, 0, 0, 2)).unfold(2, 4, 1).flatten(-2)
        parts = [self.projection(mixed), self.ngrams(ngrams).amax(2).tanh(), self.words(batch[WORDS])]
        features = torch.cat(parts, -1)
        states = self.drop(torch.cat([self.shared(self.drop(features))[0], features], -1))
        scores = [(name, layer(states)) for name, layer in self.early.items()]

        tags = sum(self.told[name](own.detach().softmax(-1)) for name, own in scores if name in self.told)
        states = self.drop(self.own(torch.cat([states[..., :-768], self.drop(tags)], -1))[0])
        scores += [(name, own + self.late[name](states)) for name, own in scores if name in self.late]
        projected = self.drop(leaky_relu(self.project(states), 0.1))
        dependents, heads, labelled, candidates = projected.split([500, 500, 100, 100], -1)
        chosen = pad(candidates.take_along_dim(batch["gold_heads"].clamp(min=0)[..., None], 1), (0, 1), value=1)
        relations = (self.relation(labelled).unflatten(-1, (-1, 101)) * chosen[:, :, None]).sum(-1)
        scores += [("heads", self.arc(dependents) @ heads.mT), ("relations", relations)]
        return sum(
            cross_entropy(own.flatten(0, 1), batch[f"gold_{name}"].flatten(), ignore_index=IGNORE, label_smoothing=0.03)
            for name, own in scores
        )


def turn(
    segments: Sequence[Arrays], counts: Mapping[str, int], width: int, dtype: str, step_words: int, steps: int
) -> Turn:
    network = Network(counts, width, segments[0]["vectors"].shape[1:]).to(DEVICE)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)
    groups: list[list[Arrays]] = [[]]
    for segment in sorted(segments, key=packing.length_of):
        if (len(groups[-1]) + 1) * packing.length_of(segment) > step_words:
            groups.append([])
        groups[-1].append(segment)
    coming = itertools.cycle(random.Random(0).sample(groups, len(groups)))

    def train() -> float:
        words = 0
        for group in itertools.islice(coming, steps):
            batch = packing.stack_rows([packing.pad(one, packing.length_of(group[-1])) for one in group], len(group))
            tensors = {name: torch.from_numpy(own).to(DEVICE) for name, own in batch.items()}
            with torch.autocast(DEVICE, getattr(torch, dtype), enabled=dtype != "float32"):
                loss = network({name: own if own.is_floating_point() else own.long() for name, own in tensors.items()})
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            words += int(np.sum(batch["is_read"]))
        loss.item()  # waits for the device
        return words

    return train
