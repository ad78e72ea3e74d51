"""The cells of a study of lottery tickets. Each round takes its mask from the model that the round before trained."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from glossax.messages import UserError
from glossax.report.pages.tickets import DROPPED, OWN, RANDOM
from glossax.storage.run_layout import CELLS
from glossax.studies.cells.plan import Cell, digest
from glossax.workflows.settings import Values


def with_rounds(cells: Sequence[Cell], values: Values, folder: Path) -> list[Cell]:
    """Adds, to each cell that fine-tunes, its rounds and their controls. The last round also swaps masks."""
    if given := [
        key for key, value in values.items() if value is not None and {"ticket", "sparse"} & set(key.split(".")[:2])
    ]:
        raise UserError(f"{given[0]} is what this study varies; set rounds and share")

    def pruned(dense: Cell, ticket: Cell, mask: str, keep: str = "largest") -> Cell:
        number = ticket.where["round"] + 1
        keys = {"ticket.sparsity": round(1 - (1 - values["share"]) ** number, 6), "ticket.keep": keep}
        if not 0 < keys["ticket.sparsity"] < 1:
            raise UserError(f"with share={values['share']}, round {number} would remove all weights or none")
        return dataclasses.replace(
            dense,
            values=dense.values | keys | {"ticket.model": str(folder.absolute() / CELLS / ticket.name)},
            identity=dense.identity | keys | {"ticket.model": ticket.name},
            where=dense.where | {"round": number, "mask": mask},
            ticket=ticket,
        )

    found, comparable = [cell for cell in cells if not cell.source], defaultdict(list)
    for cell in filter(lambda cell: cell.source, cells):
        chain = [dataclasses.replace(cell, where=cell.where | {"round": 0, "mask": OWN})]
        for _ in range(values["rounds"]):
            chain.append(pruned(cell, chain[-1], OWN))
        found += [*chain, *(pruned(cell, before, RANDOM, RANDOM) for before in chain[:-1])]
        found.append(pruned(cell, chain[-2], DROPPED, DROPPED))
        comparable[digest([cell.where | {"source": None}, cell.tuned, cell.values["seed"]])].append(chain)

    for chains in comparable.values():
        for own, other in itertools.permutations(chains, 2):
            swapped = pruned(own[0], other[-2], f"from {other[0].where['source']}")
            found.append(dataclasses.replace(swapped, compared=own[-1]))
    return found
