"""`glossax vectors`: learns or reads word vectors, and scores them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from glossax.embeddings import scores, table
from glossax.messages import UserError, each_warning_once, format_scores
from glossax.storage import files
from glossax.text.formats import word_lists
from glossax.text.sources import locate
from glossax.workflows.embeddings.learning import Learner
from glossax.workflows.inference import outputs

_NEIGHBOURS = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Questions:
    neighbours: Sequence[str] = ()
    similarity: str | None = None
    analogies: str | None = None


@each_warning_once()
def vectors(input: str, output: str | None, learner: Learner, questions: Questions) -> dict[str, Any]:
    """With an `output`, `input` is text to learn from. Without one, it is a file of vectors."""
    paths = locate.resolve_text(input)
    rated, analogies = (locate.one_file(name) if name else None for name in (questions.similarity, questions.analogies))
    ratings = word_lists.read_ratings(rated) if rated else None
    quadruples = word_lists.read_analogies(analogies) if analogies else None
    if output:
        outputs.check_not_input(target := files.output_file(output), [*paths, *filter(None, [rated, analogies])])
        found = learner.learn(paths)
        files.write_output(found.lines(), target)
    elif learner != Learner() or questions == Questions():
        raise UserError("give --output to learn vectors, or --neighbours, --similarity or --analogies to look at some")
    else:
        found = table.read(locate.one_file(input))

    results: dict[str, Any] = {"words": len(found.words), "width": found.width}
    results["scores"] = scores.similarity(found, *ratings) if ratings else {}
    results["scores"] |= scores.analogies(found, quadruples) if quadruples else {}
    return results | {"neighbours": {word: found.neighbours(word, _NEIGHBOURS) for word in questions.neighbours}}


def describe(results: Mapping[str, Any]) -> list[str]:
    lines = [
        f"{word}: " + ("  ".join(f"{other} {cosine:.2f}" for other, cosine in own) or "has no vector")
        for word, own in results["neighbours"].items()
    ]
    return [*lines, format_scores(results["scores"])] if results["scores"] else lines
