"""One or several heads on an encoder. Each batch is for one head, and holds a marker array that names it."""

import dataclasses
import operator
from collections.abc import Mapping

import jax
import numpy as np
from jax import Array

from glossax.messages import note
from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.model import HeadInfo, Model, only_pretrain
from glossax.tasks import growing
from glossax.tasks.task import Loss, Objective, StepInfo, Task, TrainingScope
from glossax.text.packing import Arrays

_MARK = "head:"


@dataclasses.dataclass(frozen=True)
class Heads:
    objectives: Mapping[str, Objective]
    headless: Mapping[str, Loss] = dataclasses.field(default_factory=dict)  # losses on the encoder alone
    grown_from: Mapping[str, str] = dataclasses.field(default_factory=dict)  # which head of the source each continues
    trains_on: bool = False  # whether every head continues an earlier one, on data like its earlier data

    @property
    def infos(self) -> dict[str, HeadInfo]:
        return {name: objective.info for name, objective in self.objectives.items()}

    @property
    def trains(self) -> TrainingScope:
        return max(objective.trains for objective in self.objectives.values())

    @property
    def only_trains(self) -> tuple[str, ...]:
        """The paths of the only parameters that learn, or none if the run's keys decide."""
        first = next(iter(self.objectives.values()))
        return tuple(f"head/{name}" for name in first.only_trains) if isinstance(first, Task) else ()

    def piece_arrays(self, name: str) -> tuple[str, ...]:
        return self.objectives[name].piece_arrays if name in self.objectives else ("ids",)

    def initial_params(self, model: Model, key: Array, source: str | None) -> Params:
        """Returns the heads' initial parameters: the model's own where it has a matching head, and otherwise new ones.

        `source` names the model in messages.
        """
        params = {}
        for index, (name, objective) in enumerate(self.objectives.items()):
            fresh = jax.device_get(objective.init_head(model.config, jax.random.fold_in(key, index) if index else key))
            if (kept := self._kept_params(name, model, fresh)) is not None:
                params[name] = kept
                continue
            params[name] = objective.start_from(model, fresh)
            is_expected = only_pretrain(model.heads) and not objective.info.is_pretraining
            if source and fresh and not is_expected:
                note(f"{source} has no {objective.info.task} head for this data, so the head starts afresh")
        return params if len(params) > 1 else params.popitem()[1]

    def _kept_params(self, name: str, model: Model, fresh: Params) -> Params | None:
        """Returns the parameters of the model's matching head, grown to the new labels.

        Returns None if there is no such head, or if it depends on a vocabulary that has since changed.
        """
        info = self.objectives[name].info
        alike = {other: own for other, own in model.heads.items() if growing.have_like_weights(own, info)}
        earlier = self.grown_from.get(name) or growing.find_earlier(name, info, alike)
        if earlier is None:
            return None
        return growing.weights(model.only(earlier).params["head"], fresh, model.heads[earlier].labels, info.labels)

    def finish_row(self, name: str, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        loss = self.headless[name] if name in self.headless else self.objectives[name]
        return loss.finish_row(row, rng, step_info) | {_MARK + name: np.zeros((), np.int32)}

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        (name,) = (name for name in (*self.objectives, *self.headless) if _MARK + name in batch)
        if name in self.headless:
            return self.headless[name].losses(config, params, batch)
        params = {"head": {}} | params  # a head may have no weights
        own = params if len(self.objectives) == 1 else params | {"head": params["head"].get(name, {})}
        objective = self.objectives[name]
        if objective.members == 1:
            return objective.losses(config, own, batch)

        # Each member of an ensemble learns alone, with its own dropout. Unlike `lax.map`, a loop lets a CPU run the
        # members at the same time.
        by_member = []
        for number in range(objective.members):
            head = jax.tree.map(operator.itemgetter(number), own["head"])
            by_member.append(
                objective.losses(config, own | {"head": head}, {**batch, "seeds": batch["seeds"] + number})
            )
        return jax.tree.map(lambda *losses: sum(losses) / len(losses), *by_member)
