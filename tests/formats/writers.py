"""Writes the same data in each format, with the standard libraries and none of glossax's code.

A writer maps the data to the bytes of a file. Its key is the file's name.
"""

import csv
import io
import itertools
import json

import pyarrow
import xlsxwriter
from pyarrow import parquet


def delimited(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue().encode()


def lines(rows, separator="\t"):
    return "".join(f"{separator.join(map(str, row))}\n" for row in rows).encode()


def json_lines(records):
    return lines([json.dumps(record)] for record in records)


def json_list(records):
    return json.dumps(list(records), indent=1, ensure_ascii=False).encode()


def parquet_file(records, features=None):
    table = pyarrow.Table.from_pylist(list(records))
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    parquet.write_table(table.replace_schema_metadata(metadata), content := io.BytesIO())
    return content.getvalue()


def workbook(rows):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True, "strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return content.getvalue()


def from_windows(rows, separator, encoding):
    """As a spreadsheet saves a table that has a title and an empty row above it."""
    padding = [""] * (len(rows[0]) - 1)
    return delimited([["Harbour notes", *padding], ["", *padding], *rows], separator).decode().encode(encoding)


# Entities. A sentence is a list of (words, type), where the type is None outside an entity.


def words_of(sentence):
    return [word for words, _ in sentence for word in words]


def tags_of(sentence, prefixes="BIIB", join=lambda prefix, kind: f"{prefix}-{kind}"):
    """`prefixes` are for an entity's first, middle, last and only word."""
    first, middle, last, only = prefixes
    tags = []
    for words, kind in sentence:
        own = first + middle * (len(words) - 2) + last if len(words) > 1 else only
        tags += [join(prefix, kind) if kind else "O" for prefix in own]
    return tags


def spans_of(sentence):
    start = 0
    for words, kind in sentence:
        if kind:
            yield start, start + len(" ".join(words)), kind
        start += len(" ".join(words)) + 1


def word_rows(sentences, row, gap=((),), **scheme):
    """`row` gets the numbers of the sentence and of the word, the word, and its tag."""
    rows = []
    for number, sentence in enumerate(sentences, start=1):
        pairs = zip(words_of(sentence), tags_of(sentence, **scheme), strict=True)
        rows += [*(row(number, index, *pair) for index, pair in enumerate(pairs, start=1)), *gap]
    return rows


def two_columns(sentences, **scheme):
    return lines(word_rows(sentences, lambda s, i, word, tag: (word, tag), **scheme))


def sentence_table(sentences, everywhere=True):
    rows = word_rows(sentences, lambda s, i, word, tag: (s if everywhere or i == 1 else "", word, tag), gap=())
    return [("Sentence #", "Word", "Tag"), *rows]


def token_lists(sentences):
    return [{"id": n, "tokens": words_of(one), "ner_tags": tags_of(one)} for n, one in enumerate(sentences)]


def numbered_tags(sentences):
    names = sorted({tag for one in sentences for tag in tags_of(one)})
    records = [one | {"ner_tags": list(map(names.index, one["ner_tags"]))} for one in token_lists(sentences)]
    return parquet_file(records, {"ner_tags": {"feature": {"names": names, "_type": "ClassLabel"}, "_type": "List"}})


def prodigy(sentence):
    words = words_of(sentence)
    starts = itertools.accumulate((len(word) + 1 for word in words), initial=0)
    tokens = [{"text": word, "start": at, "end": at + len(word)} for word, at in zip(words, starts, strict=False)]
    spans = [{"start": start, "end": end, "label": kind} for start, end, kind in spans_of(sentence)]
    return {"text": " ".join(words), "tokens": tokens, "spans": spans, "answer": "accept"}


def label_studio(sentence):
    """It counts offsets in UTF-16 units."""
    text, results = " ".join(words_of(sentence)), []
    for start, end, kind in spans_of(sentence):
        units = {name: len(text[:at].encode("utf-16-le")) // 2 for name, at in (("start", start), ("end", end))}
        value = units | {"text": text[start:end], "labels": [kind]}
        results.append({"from_name": "label", "to_name": "text", "type": "labels", "value": value})
    return {"data": {"text": text}, "annotations": [{"result": results}]}


def webanno(sentences):
    rows = [["#FORMAT=WebAnno TSV 3.3"], ["#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|value"], [], []]
    ids = itertools.count(1)
    for number, sentence in enumerate(sentences, start=1):
        rows.append([f"#Text={' '.join(words_of(sentence))}"])
        places = itertools.count(1)
        for words, kind in sentence:
            value = "_" if not kind else kind if len(words) == 1 else f"{kind}[{next(ids)}]"
            rows += [[f"{number}-{next(places)}", "0-1", word, value] for word in words]
        rows.append([])
    return lines(rows)


def conllu_row(index, word, misc="_", head="_", relation="_", tag="_"):
    return (index, word, "_", tag, "_", "_", head, relation, "_", misc)


ENTITIES_IN_WORDS = {
    "iob2.txt": two_columns,
    "bioes.txt": lambda data: two_columns(data, prefixes="BIES"),
    "bilou.txt": lambda data: two_columns(data, prefixes="BILU"),
    "bmes.txt": lambda data: two_columns(data, prefixes="BMES"),
    "suffixes.txt": lambda data: two_columns(data, join=lambda prefix, kind: f"{kind}-{prefix}"),
    "chunks.txt": lambda data: lines(word_rows(data, lambda s, i, word, tag: (i, word, "NN", "B-NP", tag)), " "),
    "ids.tsv": lambda data: lines(word_rows(data, lambda s, i, word, tag: (9000 + s, word, tag))),
    "sentences.csv": lambda data: delimited(sentence_table(data)),
    "first_rows.csv": lambda data: delimited(sentence_table(data, everywhere=False)),
    "windows.csv": lambda data: from_windows(sentence_table(data), ";", "utf-8-sig"),
    "unicode.txt": lambda data: from_windows(sentence_table(data), "\t", "utf-16"),
    "sheet.xlsx": lambda data: workbook([["Harbour notes"], [], *sentence_table(data)]),
    "misc.conllu": lambda data: lines(word_rows(data, lambda s, i, word, tag: conllu_row(i, word, f"NER={tag}"))),
    "lists.jsonl": lambda data: json_lines(token_lists(data)),
    "lists.json": lambda data: json_list(token_lists(data)),
    "lists.csv": lambda data: delimited([["id", "tokens", "ner_tags"], *(one.values() for one in token_lists(data))]),
    "lists.parquet": numbered_tags,
    "prodigy.jsonl": lambda data: json_lines(map(prodigy, data)),
    "webanno.tsv": webanno,
}

# These have no words of their own, so they are for words that no tokeniser would cut.
ENTITIES_IN_TEXT = {
    "doccano.jsonl": lambda data: json_lines({"text": " ".join(words_of(s)), "label": [*spans_of(s)]} for s in data),
    "studio.json": lambda data: json_list(map(label_studio, data)),
}


# Tables. The data is a list of dicts with the same keys.


def table(records):
    return [list(records[0]), *([one[name] for name in records[0]] for one in records)]


TABLES = {
    "commas.csv": lambda data: delimited(table(data)),
    "pandas.csv": lambda data: delimited([index or "", *row] for index, row in enumerate(table(data))),
    "tabs.tsv": lambda data: lines(table(data)),
    "windows.csv": lambda data: from_windows(table(data), ";", "utf-8-sig"),
    "unicode.txt": lambda data: from_windows(table(data), "\t", "utf-16"),
    "sheet.xlsx": lambda data: workbook([["Harbour notes"], [], *table(data)]),
    "records.jsonl": json_lines,
    "records.json": json_list,
    "records.parquet": parquet_file,
}

SINGLE_TEXTS = {
    "fasttext.txt": lambda data: lines(([f"__label__{one['label']}", one["text"]] for one in data), " "),
    "one_item_lists.jsonl": lambda data: json_lines(one | {"label": [one["label"]]} for one in data),
}

RAW_TEXT = {
    **TABLES,
    "plain.txt": lambda data: lines([one["text"]] for one in data),
    "leipzig-sentences.txt": lambda data: lines(enumerate((one["text"] for one in data), start=1)),
    "wiki_00": lambda data: lines([x] for one in data for x in ('<doc id="1" title="A">', one["text"], "</doc>")),
}


# Trees. A sentence is a list of (word, tag, head, relation).


def tree_rows(sentences, row):
    return [one for words in sentences for one in (*(row(i, *word) for i, word in enumerate(words, start=1)), ())]


TREES = {
    "a.conllu": lambda data: lines(tree_rows(data, lambda i, w, t, h, r: conllu_row(i, w, "_", h, r, t))),
    "a.conllup": lambda data: lines(
        [
            ["# global.columns = ID FORM HEAD DEPREL UPOS MY:NOTE"],
            *tree_rows(data, lambda i, w, t, h, r: (i, w, h, r, t, "*")),
        ]
    ),
    "a.conllx": lambda data: lines(tree_rows(data, lambda i, w, t, h, r: (i, w, "_", t, t, "_", h, r, h, r))),
}


# Questions. Each is (question, context, answer, its start).


def question_records(questions):
    return [
        {"id": f"q{n}", "question": question, "context": context, "answers": {"text": [text], "answer_start": [start]}}
        for n, (question, context, text, start) in enumerate(questions)
    ]


def squad(questions):
    paragraphs = [
        {
            "context": context,
            "qas": [{"id": f"q{n}", "question": q, "answers": [{"text": text, "answer_start": start}]}],
        }
        for n, (q, context, text, start) in enumerate(questions)
    ]
    return json.dumps({"version": "1.1", "data": [{"title": "A", "paragraphs": paragraphs}]}).encode()


QUESTIONS = {
    "squad.json": squad,
    "hub.jsonl": lambda data: json_lines(question_records(data)),
    "hub.parquet": lambda data: parquet_file(question_records(data)),
}


# Posts. Each is a list of (word, normal form).


def post_records(posts, word, target):
    return [{word: [pair[0] for pair in post], target: [pair[1] for pair in post]} for post in posts]


POSTS = {
    "a.norm": lambda data: lines(row for post in data for row in (*post, ())),
    "lexnorm2015.json": lambda data: json_list(post_records(data, "input", "output")),
    "hub.jsonl": lambda data: json_lines(post_records(data, "raw", "norm")),
    "hub.parquet": lambda data: parquet_file(post_records(data, "raw", "norm")),
}
