"""Continues prompts, greedily, by sampling or with a beam. The whole search is one compiled loop on the devices."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models import decoder
from glossax.models.arrays import Batch, Params
from glossax.models.config import EncoderConfig
from glossax.models.inference import Runner
from glossax.models.layers.attention import MASKED_LOGIT
from glossax.text import packing

_SHORTEST = 32  # prompts and outputs get room in powers of two from this, so that few shapes are compiled
_MOST_CACHE_BYTES = 10**9  # on a device


@dataclasses.dataclass(frozen=True, kw_only=True)
class Search:
    beams: int = 1
    temperature: float = 0.0  # above 0, pieces are drawn at random
    top_p: float = 1.0  # only from the likeliest pieces that together have this probability


class _Marks(NamedTuple):
    """What the search needs to know of the tokenizer."""

    start: int
    ends: tuple[int, ...]
    size: int  # a model's table may have further rows, which are no pieces


class _State(NamedTuple):
    """An entry for each beam of each row."""

    ids: Array  # [beams, room]
    lengths: Array
    log_probabilities: Array
    has_ended: Array
    cache: decoder.Cache


def generate(
    runner: Runner, prompts: Sequence[np.ndarray], limits: Sequence[int], search: Search, seeds: Sequence[int] = ()
) -> list[list[int]]:
    """Returns the new pieces of each prompt: up to its limit, and without the piece that ends them.

    A prompt's result does not depend on the others. `seeds` has one for each prompt, if pieces are drawn.
    """
    config, marks = cast(EncoderConfig, runner.model.config), _marks(runner)
    results: list[list[int]] = [[] for _ in prompts]
    for chosen, rows, length, room in _batches(runner, prompts, list(map(_rounded, limits)), search.beams):
        filled = [
            _row(prompts[i], length)
            | {"limits": np.array(limits[i], np.int32), "draws": np.array(seeds[i] if seeds else 0, np.uint32)}
            for i in chosen
        ]
        run = functools.partial(_search, config, search, marks, room, runner.model.params)
        ids, lengths = runner.run(run, packing.stack_rows(filled, rows))
        for index, own, count in zip(chosen, ids.tolist(), lengths, strict=False):
            results[index] = [id_ for id_ in own[:count] if id_ not in marks.ends]
    return results


def likelihoods(runner: Runner, prompts: Sequence[np.ndarray], answers: Sequence[np.ndarray]) -> np.ndarray:
    """Returns the log probability [prompts, answers] of each answer's pieces after each prompt, which is read once."""
    config, room = cast(EncoderConfig, runner.model.config), max(map(len, answers))
    padded = np.stack([packing.pad({"gold_ids": own}, room)["gold_ids"] for own in answers])
    run = functools.partial(_likelihoods, config, _marks(runner).start, runner.model.params, padded)
    results = np.zeros((len(prompts), len(answers)))
    for chosen, rows, length, _ in _batches(runner, prompts, [room] * len(prompts), len(answers)):
        batch = packing.stack_rows([_row(prompts[i], length) for i in chosen], rows)
        results[chosen] = runner.run(run, batch)[: len(chosen)]
    return results


def _marks(runner: Runner) -> _Marks:
    tokenizer, declared = runner.model.tokenizer, runner.model.hf_config
    ends = {tokenizer.sep_id, *np.ravel(declared.get("eos_token_id") or []).astype(int).tolist()}
    return _Marks(tokenizer.pad_id, tuple(sorted(ends)), tokenizer.size)


def _rounded(count: int) -> int:
    return max(1 << (count - 1).bit_length(), _SHORTEST)


def _batches(
    runner: Runner, prompts: Sequence[np.ndarray], rooms: Sequence[int], copies: int
) -> Iterator[tuple[list[int], int, int, int]]:
    """Yields the indices of each batch's prompts, its rows, their length, and the room after them.

    A step reads all the weights whatever its rows, so a batch is as large as its `copies` of the cache allow.
    """
    config, engine = cast(EncoderConfig, runner.model.config), runner.engine
    piece_bytes = 8 * (config.layers + config.decoder_layers) * (config.key_heads or config.heads) * config.head_size
    shapes: dict[tuple[int, int], list[int]] = {}
    for index in sorted(range(len(prompts)), key=lambda index: len(prompts[index])):
        shapes.setdefault((_rounded(len(prompts[index])), rooms[index]), []).append(index)
    for (length, room), members in shapes.items():
        fitting = min(
            _MOST_CACHE_BYTES // (piece_bytes * (length + room) * copies), 4 * engine.pieces_at_once // length
        )
        most = (1 << max(fitting.bit_length() - 1, 0)) * engine.devices
        rows = packing.round_up(min(1 << (len(members) - 1).bit_length(), most), engine.devices)
        for first in range(0, len(members), rows):
            yield members[first : first + rows], rows, length, room


def _row(prompt: np.ndarray, length: int) -> packing.Arrays:
    row = packing.fill_row([{"ids": prompt}], length)
    return {name: np.roll(values, length - len(prompt)) for name, values in row.items()}


def _repeated(tree: Any, times: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.repeat(leaf, times, axis=0), tree)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _likelihoods(config: EncoderConfig, start: int, params: Params, answers: Array, batch: Batch) -> Array:
    (count, room), gold = answers.shape, jnp.tile(answers, (len(batch["ids"]), 1))
    logits, cache = _repeated(decoder.begin(config, params, batch, start, room), count)

    def score(logits: Array, ids: Array) -> Array:
        return jnp.take_along_axis(jax.nn.log_softmax(logits), jnp.maximum(ids, 0)[:, None], axis=1)[:, 0] * (ids >= 0)

    def advance(place: Array, carried: tuple[Array, decoder.Cache]) -> tuple[Array, decoder.Cache]:
        slot = cache.is_cached.shape[1] - room + place
        logits, later = decoder.step(config, params, carried[1], jnp.maximum(gold[:, place], 0), slot)
        return carried[0] + score(logits, gold[:, place + 1]), later

    return jax.lax.fori_loop(0, room - 1, advance, (score(logits, gold[:, 0]), cache))[0].reshape(-1, count)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _search(
    config: EncoderConfig, search: Search, marks: _Marks, room: int, params: Params, batch: Batch
) -> tuple[Array, Array]:
    """Returns the best beam's ids [rows, room] and their number [rows]."""
    logits, cache = decoder.begin(config, params, batch, marks.start, room)
    logits, cache, limits, draws = _repeated((logits, cache, batch["limits"], batch["draws"]), search.beams)
    first_slot, zeros = cache.is_cached.shape[1] - room, jnp.zeros_like(limits)
    # At first the beams are all alike, so only one of them counts.
    start = jnp.where(jnp.arange(len(limits)) % search.beams == 0, 0.0, MASKED_LOGIT)

    def extended(count: Array, state: _State, logits: Array) -> _State:
        logits = jnp.where(jnp.arange(logits.shape[1]) < marks.size, logits, MASKED_LOGIT)
        if search.beams > 1:
            state, ids = _best_beams(state, logits, search.beams)
        else:
            ids = _drawn(logits, search, draws, count) if search.temperature else logits.argmax(axis=1)
        lengths = state.lengths + ~state.has_ended
        has_ended = state.has_ended | jnp.isin(ids, np.array(marks.ends)) | (lengths >= limits)
        return state._replace(ids=state.ids.at[:, count].set(ids), lengths=lengths, has_ended=has_ended)

    def advance(carried: tuple[Array, _State]) -> tuple[Array, _State]:
        count, state = carried
        logits, cache = decoder.step(config, params, state.cache, state.ids[:, count - 1], first_slot + count - 1)
        return count + 1, extended(count, state._replace(cache=cache), logits)

    state = _State(jnp.zeros((len(limits), room), jnp.int32), zeros, start, limits == 0, cache)
    carried = (jnp.int32(1), extended(jnp.int32(0), state, logits))
    _, state = jax.lax.while_loop(lambda carried: ~carried[1].has_ended.all(), advance, carried)
    return state.ids[:: search.beams], state.lengths[:: search.beams]


def _drawn(logits: Array, search: Search, draws: Array, count: Array) -> Array:
    """Nucleus sampling (Holtzman et al. 2020)."""
    logits /= search.temperature
    if search.top_p < 1:
        ranked = -jnp.sort(-logits)
        shares = jax.nn.softmax(ranked)
        least = jnp.min(ranked, axis=1, where=shares.cumsum(axis=1) - shares < search.top_p, initial=jnp.inf)
        logits = jnp.where(logits >= least[:, None], logits, MASKED_LOGIT)
    return jax.vmap(lambda seed, own: jax.random.categorical(jax.random.fold_in(jax.random.key(seed), count), own))(
        draws, logits
    )


def _best_beams(state: _State, logits: Array, beams: int) -> tuple[_State, Array]:
    """Keeps the continuations of highest mean log probability, best first. One that has ended competes as it is."""
    size = logits.shape[1]
    unchanged = jnp.where(jnp.arange(size) == 0, 0, MASKED_LOGIT)
    totals = state.log_probabilities[:, None] + jnp.where(
        state.has_ended[:, None], unchanged, jax.nn.log_softmax(logits)
    )
    means = totals / jnp.maximum(state.lengths + ~state.has_ended, 1)[:, None]
    _, best = jax.lax.top_k(means.reshape(-1, beams * size), beams)
    origins, ids = (best // size + beams * jnp.arange(len(best))[:, None]).ravel(), (best % size).ravel()
    kept = jax.tree.map(lambda x: x[origins], state)
    return kept._replace(log_probabilities=totals[origins, ids]), ids
