"""Made-up data for each task, which follows a rule that a tiny model can learn in moments."""

import csv
import json
import random

from glossax.text import conllu
from tests.samples import SAMPLE, finetune_command

PEOPLE = ["Tom", "Ann", "Tom Reed", "Mary Ann Lee", "Ben"]
PLACES = ["Oban", "Port Ellen", "Leith"]
SLANG = {"the": "da", "to": "2", "and": "n", "is": "iz"}

# A treebank whose words rules find only if they have seen them.
UNSPACED = "".join(
    f"1\t{noun}\t_\tNOUN\t_\t_\t_\t_\t_\tSpaceAfter=No\n2\t{verb}\t_\tVERB\t_\t_\t_\t_\t_\t_\n\n"
    for noun, verb in [("渡船", "走了"), ("老水手", "来")] * 2
)

SMALL_NETWORK = {"head.width": 64}

# For each preset: its data, and how its run differs from `finetune_command`.
RUNS = {
    "ud": ("ud", {}),
    "ner": ("ner", {"train.steps": 250, "train.learning_rate": 2e-3}),
    "nli": ("nli", {"train.steps": 100}),
    "classify": ("classify", {"train.steps": 100}),
    "qa": ("qa", {"train.steps": 150}),
    "normalize": ("normalize", {"train.steps": 20}),
    "normalize_thesis": ("normalize", {"train.steps": 400, "train.learning_rate": 3e-3, "head.input_masking": 0.1}),
    "ud_lstm": ("ud", {"model": "none", "train.steps": 40}),
    "ner_lstm": ("ner", {"train.steps": 30}),
    "ud_frozen": ("ud", SMALL_NETWORK | {"train.learning_rate": None, "head.members": 2, "train.steps": 120}),
    "tag": ("tag", SMALL_NETWORK | {"train.learning_rate": None, "head.members": 1, "train.steps": 40}),
    "classify_labels": ("labels", {"train.steps": 150}),
    "classify_scores": ("scores", {"train.steps": 100}),
    "ner_unfrozen": ("ner", SMALL_NETWORK | {"head.crf": True, "train.steps": 80}),
}

# These runs are named for the recipe that their preset chooses, or for the kind of their data.
PRESET_OF = {"ud_frozen": "ud", "ner_unfrozen": "ner", "classify_labels": "classify", "classify_scores": "classify"}
TASK_OF = {"labels": "classify", "scores": "classify"}


def command(preset, model, data, workdir, changes=()):
    task, own = RUNS[preset]
    keys = {"data.train": data[task]["train"], "data.dev": data[task]["dev"], "train.eval_every": 1000}
    keys |= {"train.checkpoint_every": None, "train.keep_every": None, "train.head_learning_rate": 3e-3}
    return finetune_command(model, workdir, keys | own | dict(changes), PRESET_OF.get(preset, preset))


def write_all(folder):
    writers = {"ud.conllu": treebank, "ner.txt": entities, "nli.tsv": pairs, "classify.csv": reviews}
    writers |= {"qa.jsonl": questions, "normalize.norm": posts, "tag.csv": glosses}
    writers |= {"labels.jsonl": topics, "scores.tsv": ratings}
    paths = {}
    for name, write in writers.items():
        for split in ("train", "dev"):
            path = paths.setdefault(name.partition(".")[0], {})[split] = folder / f"{split}-{name}"
            with path.open("w", newline="") as file:
                write(conllu.read(SAMPLE / f"{split}.conllu"), random.Random(split), file)
    return paths


def treebank(sentences, rng, file):
    """Nouns and verbs that end in -s lose it in their lemma, and have a feature for it."""
    for sentence in sentences:
        words = list(zip(sentence.words, sentence.column("upos"), strict=True))
        marked = [upos in ("NOUN", "VERB") and form.endswith("s") for form, upos in words]
        columns = {
            "lemma": [form.lower()[: len(form) - mark] for (form, _), mark in zip(words, marked, strict=True)],
            "feats": ["Number=Plur" if mark else "_" for mark in marked],
            "xpos": [upos[0] for _, upos in words],
        }
        file.write(conllu.to_text([sentence.with_columns(columns)]))


def entities(sentences, rng, file):
    for sentence in sentences:
        lines = [f"{word.lower()} O\n" for word in sentence.words[:6]]
        for kind, names in (("PER", PEOPLE), ("LOC", PLACES)):
            name = enumerate(rng.choice(names).split())
            lines.insert(rng.randrange(len(lines)), "".join(f"{w} {'I' if i else 'B'}-{kind}\n" for i, w in name))
        file.write("".join(lines) + "\n")


def pairs(sentences, rng, file):
    file.write("premise\thypothesis\tlabel\n")
    for sentence in sentences:
        word, label = rng.choice([("", "entailment"), ("not ", "contradiction"), ("often ", "neutral")])
        file.write(f"{' '.join(sentence.words[:4])}\tIt is {word}so\t{label}\n")


def reviews(sentences, rng, file):
    rows = [["id", "text", "label"]]
    for number, sentence in enumerate(sentences):
        word, label = rng.choice([("good", "praise"), ("cold", "blame")])
        rows.append([number, f'{" ".join(sentence.words[:4])}, "{word}"', label])
    csv.writer(file).writerows(rows)


def glosses(sentences, rng, file):
    rows = [["sentence_id", "token", "gloss"]]
    for number, sentence in enumerate(sentences):
        rows += [[number, word, "3.PL" if word.endswith("s") else "stem"] for word in sentence.words]
    csv.writer(file).writerows(rows)


def topics(sentences, rng, file):
    for _ in sentences:
        labels = [label for label in ("boat", "cold", "good") if rng.random() < 0.5]
        file.write(json.dumps({"text": " ".join([*labels, "."]), "labels": labels}) + "\n")


def ratings(sentences, rng, file):
    file.write("text\tscore\n")
    for sentence in sentences:
        word, score = rng.choice([("good", 80), ("cold", 20)])
        file.write(f"{' '.join(sentence.words[:4])} {word}\t{score + rng.random():.2f}\n")


def questions(sentences, rng, file):
    """The answer is a person, if the context has one."""
    for number, sentence in enumerate(sentences):
        words, name = [word.lower() for word in sentence.words], rng.choice(["Tom", "Ben", ""])
        words.insert(rng.randrange(len(words)), name)
        context = " ".join(words)
        answers = [{"text": name, "answer_start": context.index(name)}] if name else []
        file.write(json.dumps({"id": f"q{number}", "question": "Who ?", "context": context, "answers": answers}) + "\n")


def posts(sentences, rng, file):
    for sentence in sentences:
        words = [word.lower() for word in sentence.words]
        rows = [(SLANG.get(word, word) if rng.random() < 0.5 else word, word) for word in words]
        rows.insert(rng.randrange(len(rows)), rng.choice([("#x", "#x"), ("ofa", "of a")]))
        file.write("".join(f"{word}\t{normal}\n" for word, normal in rows) + "\n")


def in_georgian(path, folder):
    """A text or a treebank in letters that the scheme `georgian` turns back, but for the five that it lacks."""
    letters = str.maketrans("abgdevztiklmnoprsuqjh", "აბგდევზთიკლმნოპრსუყჯჰ")
    if path.suffix == ".conllu":
        forms = [(one, [word.translate(letters) for word in one.words]) for one in conllu.read(path)]
        text = conllu.to_text(one.with_columns({"form": words}) for one, words in forms)
    else:
        text = path.read_text().translate(letters)
    (folder / path.name).write_text(text)
    return folder / path.name
