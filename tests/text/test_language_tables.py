from pathlib import Path

import pytest

from glossax import UserError
from glossax.text import languages
from glossax.text.formats import language_tables


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("de_pud-ud-test.conllu", ("de_pud", "de", "test")),
        ("UD_French-GSD/fr_gsd-ud-train.conllu.gz", ("fr_gsd", "fr", "train")),
        ("kmr_mg-ud-dev.conllu", ("kmr_mg", "ku", "dev")),
        ("xquad.zh.json", ("xquad_zh", "zh", "test")),
        ("wol_Latn/validation.tsv", ("wol_Latn", "wo", "dev")),
        ("arb_Arab/all.txt", ("arb_Arab_all", "ar", "test")),
        ("ner_EN_Train.txt", ("ner_EN", "en", "train")),
    ],
)
def test_a_path_gives_its_set_language_and_split(path, expected):
    assert languages.named(Path("suite", path), Path("suite")) == expected


def test_a_path_with_no_language_is_refused():
    with pytest.raises(UserError, match="does not name its language"):
        languages.named(Path("suite/german.txt"), Path("suite"))


@pytest.mark.parametrize(
    "text",
    [
        "glottocode\tspeakers\tiso_639_3_code\nnucl1347\t1.2E+07\twol\nmand1415\t900\tcmn\n",
        "code\tspeakers\nwo\t12000000\nzh\t900\ncmn\t800\naaa\t\n",
        "Speakers by language;;\r\n\r\nName;ISO 639-3;Speakers (2020)\r\nWolof;WOL;12.000.000\r\nChinese;zho;900\r\n",
        'language,number_of_speakers\nwo,"12,000,000"\nzh,900.0\n',
    ],
)
def test_tables_of_speakers(text, tmp_path):
    (path := tmp_path / "speakers.csv").write_text(text)
    assert language_tables.read_speakers(path) == {"wo": 12_000_000, "zh": 900}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("code,speakers\nwo,1.2 million\n", "csv:2: the speakers should be a whole"),
        ("wo,12\n", "columns code, speakers"),
    ],
)
def test_other_tables_are_refused(text, message, tmp_path):
    (path := tmp_path / "speakers.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        language_tables.read_speakers(path)
