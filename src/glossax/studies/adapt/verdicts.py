"""Choosing between runs by their dev scores, allowing for noise."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from glossax.report import bootstrap
from glossax.report.blocks import Number

# A smaller gain counts as noise. The bootstrap measures only the noise of the dev set, and not that of the seed.
_SMALLEST_GAIN = 0.5


class Entry(NamedTuple):
    label: str
    run: str  # its folder, within that of `adapt`
    findings: Mapping[str, Any] | None  # None if it diverged

    def score(self, split: str = "dev") -> float | None:
        found = (self.findings or {}).get(split)
        return found and found["scores"].get(found["metric"])

    @property
    def direction(self) -> int:
        return bootstrap.direction((self.findings or {})["dev"])

    def row(self, reference: "Entry") -> dict[str, Any]:
        change = gain(self, reference) if self.findings and reference.findings and self is not reference else None
        return {
            "label": self.label,
            "run": self.run,
            "dev": self.score(),
            "test": self.score("test"),
            "gain": change and [change.value, *(change.interval or ())],
        }


def gain(entry: Entry, reference: Entry) -> Number:
    """The gain in dev score over `reference`, with its paired 95% interval."""
    found = [(one.findings or {})["dev"] for one in (entry, reference)]
    own, other = (bootstrap.resample(one["tallies"].get(one["metric"], [(0, 0)])) for one in found)
    return bootstrap.estimate(entry.direction * (own - other), signed=True)


def is_clear(change: Number) -> bool:
    low, high = change.interval or (0, 0)
    return abs(change.value) >= _SMALLEST_GAIN and low * high > 0


def choose(entries: Sequence[Entry], metric: str, any_lead_wins: bool = False) -> tuple[int, str]:
    """The index of the first entry that is within noise of the best, and the reason. Entries come simplest first."""
    finished = [entry for entry in entries if entry.findings]
    if not finished:
        raise FloatingPointError("every trial diverged; try a lower train.learning_rate in a new --workdir")
    best, *others = sorted(finished, key=lambda entry: -entry.direction * (entry.score() or 0))
    winner = best if any_lead_wins else next(entry for entry in finished if not is_clear(gain(best, entry)))
    if winner is not best:
        reason = f"{best.label} is ahead by only {gain(best, winner)} {metric}, within noise, so the simpler one wins"
    elif not others:
        reason = "it is the only one"
    elif is_clear(lead := gain(best, others[0])) or finished.index(others[0]) < finished.index(best):
        reason = f"it is ahead of {others[0].label} by {lead} {metric}"
    else:
        reason = f"it is within noise of {others[0].label} ({lead} {metric}), and simpler"
    return entries.index(winner), reason


def categorize(baseline: Entry, plain: Entry, tuned: Entry, metric: str) -> tuple[str, str]:
    """Easy, Intermediate or Hard (thesis 8.3), and why."""
    if not (baseline.findings and plain.findings and tuned.findings):
        return "Unknown", "A run that it depends on diverged."
    before, after = gain(plain, baseline), gain(tuned, baseline)
    name = "Easy" if before.value > 0 else "Intermediate" if after.value > 0 else "Hard"
    reason = f"Against the baseline's dev {metric}, plain fine-tuning has {before}, and MLM-tuning first {after}."
    if not is_clear(before) or (name != "Easy" and not is_clear(after)):
        reason += " A margin that decides this is within noise."
    return name, reason
