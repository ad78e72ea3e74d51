"""`glossax align`: links the words of sentences to those of their translations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from glossax.alignment import links
from glossax.alignment.links import Links, Pair
from glossax.messages import UserError, each_warning_once, format_scores, note
from glossax.storage import files
from glossax.text import plain
from glossax.text.sources import locate
from glossax.workflows.inference import outputs
from glossax.workflows.translations import bitext
from glossax.workflows.translations.aligners import Aligner

# An entry of the lexicon needs so many links, and this share of those of its source word.
_FEWEST_LINKS, _LEAST_SHARE = 2, 0.1


@each_warning_once()
def align(
    source: str,
    target: str,
    output: str | None,
    aligner: Aligner,
    gold: str | None = None,
    lexicon: str | None = None,
    prints: bool = True,
) -> list[Links]:
    """Returns the links of each pair. Writes them to `output`, or else to standard output if it `prints`."""
    paths = locate.one_file(source), locate.one_file(target)
    gold_path = locate.one_file(gold) if gold else None
    read = [*paths, *filter(None, [gold_path])]
    output_path, lexicon_path = (checked_output(name, read, aligner) for name in (output, lexicon))
    if output_path and lexicon_path and output_path.resolve() == lexicon_path.resolve():
        raise UserError(f"--output and --lexicon are both {output}; choose two files")
    text = bitext.paired(
        bitext.limited(plain.read_sentences(paths[0])), bitext.limited(plain.read_sentences(paths[1])), paths
    )
    right = text.read_links(gold_path) if gold_path else None

    found = aligner.align(text.pairs)
    if output_path or prints:
        files.write_output(text.write_links(found), output_path)
    if lexicon_path:
        files.write_output(_lexicon(text.pairs, found), lexicon_path)
    if right:
        note(f"{gold}: {format_scores(links.scores(found, *right))}")
    return found


def checked_output(name: str | None, inputs: Sequence[Path], aligner: Aligner) -> Path | None:
    if name is None:
        return None
    outputs.check_not_input(path := files.output_file(name), inputs)
    aligner.check_not_model(path)
    return path


def _lexicon(pairs: Sequence[Pair], found: Sequence[Links]) -> Iterator[str]:
    """Yields a line for each usual translation, the most frequent first. Numbers and punctuation are left out."""
    linked = ((source[i], target[j]) for (source, target), own in zip(pairs, found, strict=True) for i, j in own)
    counts = Counter((one.lower(), other.lower()) for one, other in linked if one[0].isalpha() and other[0].isalpha())
    totals = Counter(word for word, _ in counts.elements())
    for (word, translation), count in sorted(counts.items(), key=lambda entry: (-entry[1], entry[0])):
        if count >= max(_FEWEST_LINKS, _LEAST_SHARE * totals[word]):
            yield f"{word}\t{translation}\t{count}\n"
