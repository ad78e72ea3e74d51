"""Public data sets read with the counts that their files are known to have."""

import pytest

from glossax.tasks.registry import TASKS
from glossax.text.corpus import documents
from tests.samples import real_data

# Sentences and words, for each split that a set has.
WORDS = {
    ("ud", "ud/wo_wtb/wo_wtb-ud-{}.conllu"): {"train": (1188, 23561), "dev": (449, 10294), "test": (470, 10403)},
    ("ud", "ud/ug_udt/ug_udt-ud-{}.conllu"): {"train": (1656, 19262)},
    ("ud", "ud/en_ewt/en_ewt-ud-{}.conllu"): {"dev": (2001, 25147)},
    ("ner", "ner/wikiann/en/{}.tsv"): {"train": (20000, 160394), "dev": (10000, 80536)},
    ("ner", "ner/wikiann/fr/{}.tsv"): {"train": (20000, 136788), "dev": (10000, 68220)},
    ("ner", "ner/wikiann/ru/{}.tsv"): {"train": (20000, 141529), "dev": (10000, 70279)},
    ("ner", "ner/wikiann/mt/{}.txt"): {"train": (100, 874), "dev": (100, 843), "test": (100, 853)},
    ("ner", "ner/uner/en_ewt-ud-{}.iob2"): {"dev": (2001, 25149), "test": (2077, 25097)},
    ("ner", "ner/uner/{}_pud-ud-test.iob2"): {
        "en": (1000, 21176),
        "de": (1000, 21331),
        "ru": (1000, 19355),
        "zh": (1000, 21415),
    },
    ("ner", "ner/masakhaner/wol/{}.txt"): {"train": (1871, 36805), "dev": (267, 4384), "test": (539, 11682)},
    ("ner", "ner/masakhaner/amh/{}.txt"): {"train": (1750, 25819), "dev": (250, 3749), "test": (500, 7449)},
    ("ner", "ner/masakhaner/bam/{}.txt"): {"train": (4462, 106998), "dev": (638, 16502), "test": (1274, 32024)},
    ("normalize", "lexnorm/lexnorm2015/{}.json"): {"train_data": (2950, 44385), "test_truth": (1967, 29421)},
    ("normalize", "lexnorm/multilexnorm/en/{}.norm"): {
        "train": (2360, 35216),
        "dev": (590, 9169),
        "test": (1967, 29421),
    },
    ("normalize", "lexnorm/multilexnorm/es/{}.norm"): {"train": (568, 7188), "test": (531, 6635)},
    ("normalize", "lexnorm/multilexnorm/de/{}.norm"): {"train": (918, 15060), "dev": (309, 4909)},
    ("normalize", "lexnorm/multilexnorm/nl/{}.norm"): {"train": (939, 13273), "dev": (314, 3994)},
}
EXAMPLES = {
    ("nli", "nli/xnli/dev-{}.tsv"): dict.fromkeys(["en", "fr", "de", "ru", "tr", "sw"], 2490),
    ("nli", "nli/xnli/test-{}.tsv"): {"sw": 5010},
    ("nli", "nli/sick/SICK_{}.txt"): {"train": 4500, "trial": 500, "test_annotated": 4927},
    ("nli", "nli/sick/SICK_NL.txt"): {"train": 4439, "dev": 495, "test": 4906},
    ("nli", "nli/americasnli/test-{}.tsv"): dict.fromkeys(["gn", "quy", "aym"], 750),
    ("qa", "qa/xquad/xquad.{}.json"): dict.fromkeys(["en", "de", "ru", "zh"], 1190),
    ("qa", "qa/tydiqa/tydiqa.goldp.en.{}.json"): {"train": 3696, "dev": 440},
}


@pytest.mark.parametrize(("task", "pattern"), WORDS)
def test_sentences_and_words(task, pattern):
    for split, counts in WORDS[task, pattern].items():
        sentences = TASKS[task].read(real_data(pattern.format(split)))
        assert (len(sentences), sum(len(sentence.words) for sentence in sentences)) == counts


@pytest.mark.parametrize(("task", "pattern"), EXAMPLES)
def test_pairs_and_questions(task, pattern):
    for split, count in EXAMPLES[task, pattern].items():
        examples = TASKS[task].read(real_data(pattern.format(split)), split)
        assert len(examples) == count
        if task == "nli":
            assert {row.label.lower() for row in examples} == {"entailment", "neutral", "contradiction"}


def test_one_language_of_a_bilingual_file():
    rows = (
        TASKS["nli"].but(columns=["sentence1_my", "sentence2_my", "label"]).read(real_data("nli/xnli/test-en-my.tsv"))
    )
    assert len(rows) == 5010
    assert not rows[0].texts[0].isascii()


@pytest.mark.parametrize(
    ("name", "changed"), [("lexnorm2015/test_truth.json", 2776), ("multilexnorm/en/test.norm", 2337)]
)
def test_changed_words(name, changed):
    posts = TASKS["normalize"].read(real_data(f"lexnorm/{name}"))
    assert (
        sum(a.lower() != b.lower() for post in posts for a, b in zip(post.words, post.targets, strict=True)) == changed
    )


def test_raw_text_with_byte_order_marks_and_crlf():
    lines = [text for _, text in documents.read_paragraphs(sorted(real_data("raw/ckb/ktc").rglob("*.txt")))]
    # Counted with the marks, 374 more lines are not empty and there are 381 more words.
    assert (len(lines), sum(len(line.split()) for line in lines)) == (33482 - 374, 620955 - 381)
