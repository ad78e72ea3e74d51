import pytest

from glossax.text import private


@pytest.mark.parametrize(
    "text",
    [
        *("ann.lee@example.org", "ANN@OFFICE", "анна@почта.рф", "@ann_lee", "(@安)", "\uff20ann"),
        *("https://example.org/a?b=c", "ftp://host", "www.example.org", "example.org", "t.co/abc"),
        *("55501", "555-0142", "+1 (202) 555-0142", "06.12.34.56.78", "06\u00a012\u00a034", "tel:5550142"),
        *("٠١٢٣٤٥٦٧٨٩", "९८७६५-४३२१०", "０３ー１２３４", "一三八〇〇一三八"),
    ],
)
def test_addresses_handles_and_long_numbers_are_private(text):
    assert private.is_private(text)
    assert not any(map(private.is_private, private.spaced_out(f"see {text} now").split()))
    assert private.spaced_out(f"see {text} now").replace(" ", "").replace("\u00a0", "") == "".join(
        f"see {text} now".split()
    )


@pytest.mark.parametrize("text", ["ferry", "1984", "3.14", "12:30", "e.g.", "U.S.", "@", "#tide", "and/or", "l'eau"])
def test_ordinary_words_and_short_numbers_are_not(text):
    assert not private.is_private(text)
    assert private.spaced_out(text) == text
