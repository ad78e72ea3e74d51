import random
import unicodedata

import pytest

from glossax.messages import UserError
from glossax.text.scripts import transliteration
from glossax.text.scripts.transliteration import Transliteration
from glossax.text.subwords.tokenizer import Tokenizer


@pytest.mark.parametrize(
    ("scheme", "text", "expected"),
    [
        ("uyghur", "ئۇيغۇر تىلى", "uyğur tili"),
        ("uyghur", "مەن كىتاب ئوقۇدۇم، سەنچۇ؟ ١٩٨٤", "men kitab oqudum, sençu? 1984"),
        ("uyghur", "دېڭىز ﺋﯘﻳﻐﯘﺭ", "dëngiz uyğur"),  # the second is in presentation forms
        ("sorani", "کوردی هەولێر سلێمانی", "kurdî hewlêr slêmanî"),
        ("sorani", "دوو ئاو و نوێ ئێوە یەک", "dû aw û nwê êwe yek"),
        ("sorani", "بووە ئیش ئاوی کوردستان", "bûwe îş awî kurdstan"),
        ("sorani", "ئه\u200cمه", "eme"),
        ("cyrillic", "Чехов и ЮНЕСКО, Щи", "Chekhov i YUNESKO, Shchi"),
        ("cyrillic", "һайн үдэр", "hayn üder"),
        ("Georgian", "საქართველო ჩემი", "sakartvelo chemi"),
        ("uroman", "ⵜⴰⵎⴰⵣⵉⵖⵜ ᏣᎳᎩ። çà", "tamazight tsalagi. çà"),
    ],
)
def test_words_get_their_usual_spelling_in_any_normal_form(scheme, text, expected):
    script = transliteration.find(scheme)
    assert script.convert(text) == script.convert(unicodedata.normalize("NFD", text)) == expected
    assert Transliteration.from_json(script.to_json()).convert(text) == expected


@pytest.mark.parametrize("scheme", transliteration.SCHEMES)
def test_no_word_vanishes_or_splits_and_every_letter_knows_its_origin(scheme):
    rng, script = random.Random(0), transliteration.find(scheme)
    letters = "ئءاويىه\u200cـﻻﷺъьЯёй\u0306ჭሰ፡።ខ្ម中a1_.  \t\u00a0"
    for text in ("".join(rng.choices(letters, k=rng.randrange(12))) for _ in range(300)):
        converted, origins = script.convert(text), script.origins(text)
        assert len(converted.split()) == len(text.split())
        assert len(origins) == len(converted)
        assert (origins[:-1] <= origins[1:]).all()
        assert {index for start, end in origins for index in range(start, end)} == set(range(len(text)))


def test_pieces_are_located_in_the_original_text():
    tokenizer = Tokenizer.from_pieces(["shch", "##i", "pod", "##ezd", "i"])
    text = "щи и подъезд"
    (located,) = tokenizer.transliterating(transliteration.find("cyrillic")).locate([text])
    assert [text[start:end] for start, end in located.offsets] == ["щ", "и", "и", "под", "ъезд"]
    assert located.ids.tolist() == [5, 6, 9, 7, 8]


@pytest.mark.parametrize(
    "content",
    [
        "ш\tš\nшч\tŝ\nъ\t\n",
        "\ufeffMy alphabet,\r\nFrom,To\r\n\r\nш,š\r\n,\r\nшч,ŝ\r\nъ,\r\n",
        '"ш"\t"š"\n"шч"\t"ŝ"\n"ъ"\t""\n',
        "sep=;\nname;Latin;letter\nsha;š;ш\nboth;ŝ;шч\nhard sign;;ъ\n",
        "# a comment\nШ;Š\nШЧ;Ŝ\nЪ\n",
        "U+0448  s\u030c\nU+0448U+0447 ŝ\n044A\n",
    ],
)
def test_a_table_is_read_however_it_was_saved(content, tmp_path):
    (path := tmp_path / "table.txt").write_text(content, newline="")
    assert transliteration.find(str(path)).convert("Шъш шча") == "Šš ŝа"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ш\ts\nш\tx\n", ":2: 'ш' already becomes 's', on line 1"),
        ("ш\ts\nч\tc\tx\n", ":2: expected letters"),
        ("ш\ts\nж\tz\nч,c\n", ":3: 'ч,c' has no second column"),
        ("\n", "no rules"),
    ],
)
def test_an_ambiguous_table_is_refused(content, message, tmp_path):
    (path := tmp_path / "table.txt").write_text(content)
    with pytest.raises(UserError, match=message):
        transliteration.find(str(path))


@pytest.mark.parametrize(
    ("text", "scheme"),
    [
        ("مەن ئۇيغۇرچە كىتاب ئوقۇدۇم", "uyghur"),
        ("من کتێبی کوردی دەخوێنمەوە", "sorani"),
        ("اللغة العربية صعبة", "uroman"),
        ("Буряад хэлэн һайн, OK", "cyrillic"),
        ("მარგალური ნინა", "georgian"),
        ("ሰላም ለዓለም", "uroman"),
        ("Dañu ko wax ci Москва ak ŋoom ɛɔ ʼ", None),
        ("12 !", None),
    ],
)
def test_the_scheme_follows_from_the_letters(text, scheme):
    assert transliteration.choose_scheme(dict.fromkeys(text.split(), 1)) == scheme
