"""Extractive question answering (thesis 3.3): the model predicts the first and the last piece of the answer.

To say that there is no answer, it points both at the opening piece, such as [CLS].
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import regex
from etils import epy

from glossax.messages import UserError, note, plural
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.engine import Graph, Network
from glossax.models.families.family import FOR_ANSWERS
from glossax.models.inference import Runner
from glossax.models.model import HeadInfo, Labels
from glossax.models.portable import ENDS
from glossax.tasks import task
from glossax.tasks.calibration import Claim
from glossax.tasks.comparing import shortened
from glossax.tasks.qa import qa_scores
from glossax.tasks.task import Comparison, Request, Scores, Task, in_row, note_unannotated, softmax
from glossax.text import composing, packing
from glossax.text.composing import composed
from glossax.text.formats import catalogue, squad
from glossax.text.formats.layout import Use
from glossax.text.formats.squad import Answer, Question
from glossax.text.formats.tables import cells, opening
from glossax.text.inputs.inputs import UNSPACED, Inputs, Located
from glossax.text.packing import IGNORE, Arrays
from glossax.text.scripts import questions
from glossax.text.scripts.transliteration import Transliteration

with epy.lazy_imports():
    import jax
    import jax.numpy as jnp

    from glossax.models.layers import attention
    from glossax.tasks.qa import network

_LONGEST_ANSWER = 30  # the limit on an answer's pieces; raised if over 1% of the training answers are longer

# Matches two characters of one word. Korean is excluded, because it attaches particles that answers leave out.
_INSIDE_WORD = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED.pattern}--\p{{Hangul}}]{{2}}", regex.VERSION1)


class View(NamedTuple):
    """A segment that holds a question and one window of its context."""

    segment: Arrays
    window: packing.Window

    @property
    def context(self) -> slice:
        """The positions of the context's window in the segment."""
        end = len(self.segment["ids"]) - 1
        return slice(end - (self.window.end - self.window.start), end)


class _Guess(NamedTuple):
    score: float
    first: int  # the span's first and last piece, as indices into the whole context
    last: int
    probability: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Answering(Task[Question]):
    suffixes: ClassVar[tuple[str, ...]] = (".json", ".jsonl", ".parquet")
    input_keeps_annotation: ClassVar[bool] = True

    @property
    def metric(self) -> str:
        return "f1"

    @property
    def exports_as(self) -> str | None:
        return FOR_ANSWERS

    # Files

    def read(self, path: Path, split: str | None = None) -> list[Question]:
        return list(catalogue.read(catalogue.QUESTIONS, path, self.wanted(Use.GOLD)))

    def read_system(self, path: Path) -> list[Question]:
        """In a file of questions, the first answer of each is taken as the prediction."""
        return squad.read_answers(path) or self.read(path)

    def read_input(self, path: Path, request: Request) -> Iterator[Question]:
        return catalogue.read(catalogue.QUESTIONS, path, self.wanted(Use.INPUT))

    def write(self, examples: Iterable[Question]) -> Iterator[str]:
        return squad.write_answers(examples)

    def transliterate(self, path: Path, script: Transliteration) -> Iterator[str]:
        for _ in self.read_input(path, Request()):
            pass
        (table,) = opening.open_file(path).tables
        return table.write(questions.converted(table, script))

    def output_name(self, input_name: str) -> str:
        return f"{Path(input_name).stem}.json"

    def from_python(self, item: Any, number: int, request: Request) -> Question:
        place = f"example {number}"
        if isinstance(item, Mapping):
            item = (item.get("question"), item.get("context"))
        if not isinstance(item, list | tuple) or len(item) != 2:
            raise UserError(f"{place} must be a question and a context, as a pair or a dict")
        question, context = (
            cells.checked_text(item[0], "question", place),
            cells.checked_text(item[1], "context", place),
        )
        return Question(id=str(number), question=question, context=context, place=place)

    def to_python(self, example: Question) -> dict[str, Any]:
        text, start = example.answers[0] if example.answers else ("", None)
        found = {"answer": text, "start": start, "end": None if start is None else start + len(text)}
        return found | ({} if example.confidence is None else {"confidence": example.confidence})

    def text(self, example: Question) -> str:
        return f"{example.question} {example.context}"

    def group(self, example: Question) -> str:
        return example.context

    # Training

    def learn_labels(self, examples: Sequence[Question]) -> Labels:
        if not any(question.answers for question in examples):
            raise UserError(f"{examples[0].place}: neither this question nor any other has an answer to train on")
        return {}

    def fit(self, examples: Sequence[Question], tokenizer: Inputs) -> Self:
        examples = [question.composed() for question in examples]
        answers = tokenizer.locate([question.answers[0].text for question in examples if question.answers])
        longest = int(np.percentile([0, *(len(answer.ids) for answer in answers)], 99))
        abstains = any(question.answers is not None and not question.answers for question in examples)
        firsts = [(question.context, question.answers[0]) for question in examples if question.answers]
        cuts_words = sum(widened(context, answer) != answer for context, answer in firsts) > len(firsts) / 20
        return self.but(
            tables={"longest_answer": max(longest, _LONGEST_ANSWER), "abstains": abstains, "cuts_words": cuts_words}
        )

    def grow(self, earlier: HeadInfo, examples: Sequence[Question]) -> Self | None:
        """Returns the task with its tables merged with those of the `earlier` head, for further fine-tuning.

        Each limit takes the more permissive value, so the model may still give any answer that it could give before.
        """
        return self.but(tables={name: max(own, earlier.tables.get(name, own)) for name, own in self.tables.items()})

    def encode(self, examples: Sequence[Question], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        segments, unusable = [], []
        for question, (context, views) in zip(examples, views_of(examples, tokenizer, row_length), strict=True):
            span = covering_pieces(context, question.answers[0]) if question.answers else None
            holds = [bool(span and view.window.start <= span[0] and span[1] < view.window.end) for view in views]
            if question.answers is None or (question.answers and not any(holds)):
                unusable.append(question)
                continue
            for view, has_answer in zip(views, holds, strict=True):
                segment = dict(view.segment)
                segment["can_end"] = np.zeros_like(segment["types"])
                segment["can_end"][0] = segment["can_end"][view.context] = 1
                for name, piece in zip(("gold_starts", "gold_ends"), span or (0, 0), strict=True):
                    segment[name] = np.full_like(segment["types"], IGNORE)
                    segment[name][view.context.start + piece - view.window.start if has_answer else 0] = 1
                segments.append(segment)
        if unusable:
            note(
                f"skipping {plural(len(unusable), 'question')} whose answer is not given, or fits no window of "
                f"{row_length} pieces; first {unusable[0].place}"
            )
        return segments

    def init_head(self, config: Backbone, key: Array) -> Params:
        return task.init(network.Ends(config), key, np.zeros((1, config.width), np.float32))

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        logits = network.end_logits(config, params, batch)[ENDS]
        openings = in_row(batch, 0)
        competitors = (openings[:, :, None] == openings[:, None, :]) & (batch["can_end"][:, None, :] == 1)
        losses = {}
        for side, name in enumerate(("gold_starts", "gold_ends")):
            totals = jax.nn.logsumexp(jnp.where(competitors, logits[:, None, :, side], attention.MASKED_LOGIT), axis=-1)
            losses[name] = jnp.sum(jnp.where(batch[name] != IGNORE, totals - logits[..., side], 0)) / 2
        return losses

    # Prediction and scores

    def predict(self, runner: Runner, examples: Sequence[Question], request: Request) -> list[Question]:
        model = runner.model
        read = views_of([question.composed() for question in examples], model.tokenizer, model.max_length)
        views = [(owner, view) for owner, (_, many) in enumerate(read) for view in many]
        guesses: list[list[_Guess]] = [[] for _ in examples]
        no_answers: list[list[_Guess]] = [[] for _ in examples]
        run = Graph("answer", (ENDS,), lambda: Network(network.end_logits, model.config))
        for index, row, span in runner.run_packed(run, [view.segment for _, view in views], model.max_length):
            owner, view = views[index]
            logits = np.concatenate([row[ENDS][span][:1], row[ENDS][span][view.context]]).T
            probs = softmax(logits)
            no_answers[owner].append(_Guess(logits[:, 0].sum(), 0, 0, probs[:, 0].prod()))
            if logits.shape[1] > 1:
                first, last = best_span(
                    logits[0, 1:], logits[1, 1:], self.tables.get("longest_answer", _LONGEST_ANSWER)
                )
                ends = ([0, 1], [1 + first, 1 + last])  # indexes the chosen start and end in `logits`
                start = view.window.start
                guesses[owner].append(_Guess(logits[ends].sum(), start + first, start + last, probs[ends].prod()))

        predicted = []
        for question, (context, _), spans, abstentions in zip(examples, read, guesses, no_answers, strict=True):
            best = max(spans, default=None)
            no_answer = min(abstentions)
            # A model fine-tuned outside glossax has no `abstains` table. It may abstain on SQuAD 2.0 questions.
            may_abstain = self.tables.get("abstains", question.may_be_impossible)
            if best is None or (may_abstain and no_answer.score > best.score):
                answers, confidence = [], no_answer.probability
            else:
                text = composed(question.context)
                answer = cut_answer(text, context, best.first, best.last)
                confidence = best.probability
                answer = answer if self.tables.get("cuts_words") else widened(text, answer)
                answers = [_as_written(question.context, answer)]
            confidence = self.calibrated("answer", confidence)
            if request.complete and question.answers is not None:
                answers, confidence = list(question.answers), 1.0
            shown = float(confidence) if request.confidence else None
            predicted.append(dataclasses.replace(question, answers=answers, confidence=shown))
        return predicted

    def claims(self, gold: Question, system: Question) -> Iterator[Claim]:
        if gold.answers is not None and system.confidence is not None:
            answers, guess = [answer.text for answer in gold.answers], system.answers[0].text if system.answers else ""
            is_right = bool(qa_scores.exact_match(answers, guess, gold.language))
            shown = " | ".join(dict.fromkeys(answers))
            yield Claim(
                "answer", system.confidence, is_right, "answers", gold.place, [gold.question], None, shown, guess
            )

    def without_confidence(self, example: Question) -> Question:
        return dataclasses.replace(example, confidence=None)

    def certainties(self, example: Question) -> Sequence[float]:
        return () if example.confidence is None else [example.confidence]

    def can_score(self, examples: Sequence[Question]) -> bool:
        return any(question.answers is not None for question in examples)

    def review(self, examples: Sequence[Question], name: str) -> None:
        if not self.can_score(examples):
            raise UserError(f"{name}: no question has a gold answer; they are missing or blank")
        note_unannotated(name, sum(question.answers is None for question in examples), len(examples), "questions")

    def score(self, gold: Sequence[Question], system: Sequence[Question]) -> Scores:
        # Translations of one data set share their ids, so match by position if the ids are already in the same order.
        if [composed(question.id) for question in gold] != [composed(question.id) for question in system]:
            by_id = {composed(question.id): question for question in system}
            if missing := [question for question in gold if composed(question.id) not in by_id]:
                raise UserError(f"the system lacks {plural(len(missing), 'answer')}, first for {missing[0].place}")
            system = [by_id[composed(question.id)] for question in gold]
        cases = [
            ([one.text for one in question.answers], guess.answers[0].text if guess.answers else "", question.language)
            for question, guess in zip(gold, system, strict=True)
            if question.answers is not None
        ]
        measures = {"exact_match": qa_scores.exact_match, "f1": qa_scores.f1}
        return {name: 100 * float(np.mean([measure(*case) for case in cases])) for name, measure in measures.items()}

    def compare(self, gold: Question, system: Question) -> Comparison:
        if gold.answers is None:
            return Comparison(tallies={"f1": (0, 0), "exact_match": (0, 0)})
        answers = [answer.text for answer in gold.answers]
        guess = system.answers[0].text if system.answers else ""
        is_right = qa_scores.exact_match(answers, guess, gold.language)
        fields = [
            ("question", shortened(gold.question), False),
            ("context", shortened(gold.context, (gold.answers[0].start or 0) if answers else 0), False),
            ("gold", " | ".join(dict.fromkeys(answers)) or "(no answer)", False),
            ("system", guess or "(no answer)", not is_right),
        ]
        tallies: dict[str, tuple[float, float]] = {
            "f1": (qa_scores.f1(answers, guess, gold.language), 1),
            "exact_match": (is_right, 1),
        }
        return Comparison(tallies=tallies, view={"fields": fields})

    def baseline(self, gold: Sequence[Question]) -> tuple[str, list[Question]]:
        if any(question.answers is not None and not question.answers for question in gold):
            return "never answering", [dataclasses.replace(question, answers=[]) for question in gold]
        return "the first 50 characters of the context", [
            dataclasses.replace(question, answers=[Answer(composed(question.context)[:50], 0)]) for question in gold
        ]


def views_of(examples: Sequence[Question], tokenizer: Inputs, row_length: int) -> list[tuple[Located, list[View]]]:
    """Returns, for each question, the pieces of its context and a view for each window of that context."""
    texts = list(dict.fromkeys(question.context for question in examples))
    contexts = dict(zip(texts, tokenizer.locate(texts), strict=True))
    read = []
    for question, asked in zip(examples, tokenizer.locate([q.question.strip() for q in examples]), strict=True):
        context = contexts[question.context]
        pairs = packing.pair_windows(len(asked.ids), len(context.ids), row_length - 2 - tokenizer.pair_gap)
        views = [View(tokenizer.pair(asked.ids[a.start : a.end], context.ids[b.start : b.end]), b) for a, b in pairs]
        read.append((context, views))
    return read


def covering_pieces(context: Located, answer: Answer) -> tuple[int, int] | None:
    """Returns the indices of the first and last piece that overlap the answer, or None if none does."""
    start = (answer.start or 0) + len(answer.text) - len(answer.text.lstrip())
    end = start + len(answer.text.strip())
    inside = np.flatnonzero((context.offsets[:, 0] < end) & (context.offsets[:, 1] > start))
    return (int(inside[0]), int(inside[-1])) if len(inside) and end > start else None


def cut_answer(text: str, context: Located, first: int, last: int) -> Answer:
    start, end = int(context.offsets[first, 0]), int(context.offsets[last, 1])
    return Answer(text[start:end].strip(), end - len(text[start:end].lstrip()))


def widened(text: str, answer: Answer) -> Answer:
    """Returns the answer extended to whole words, if it starts or ends inside a word."""
    if answer.start is None or not answer.text:
        return answer
    start, end = answer.start, answer.start + len(answer.text)
    while start and _INSIDE_WORD.match(text, start - 1):
        start -= 1
    while _INSIDE_WORD.match(text, end - 1):
        end += 1
    return Answer(text[start:end], start)


def _as_written(context: str, answer: Answer) -> Answer:
    """Maps an answer in the composed (NFC) context to the characters and offsets of `context` itself."""
    if answer.start is None or not answer.text:
        return answer
    origins = composing.origins(context)
    start, end = int(origins[answer.start, 0]), int(origins[answer.start + len(answer.text) - 1, 1])
    return Answer(context[start:end], start)


def best_span(starts: np.ndarray, ends: np.ndarray, longest: int) -> tuple[int, int]:
    """Returns the first and last index of the best span of at most `longest` pieces.

    A span's score is its start logit plus its end logit.
    """
    later_ends = np.lib.stride_tricks.sliding_window_view(
        np.pad(ends, (0, longest - 1), constant_values=-np.inf), longest
    )
    first, extent = divmod(int((starts[:, None] + later_ends).argmax()), longest)
    return first, first + extent


TASKS = [Answering(name="qa")]
