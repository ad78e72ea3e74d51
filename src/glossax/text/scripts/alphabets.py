"""The built-in transliteration tables. Each aims at the spelling of a related language, not at being reversible."""

from typing import NamedTuple


class Rule(NamedTuple):
    source: str  # in lower case, unless the rule applies only to capitals
    target: str
    after: str = ""  # a regex that must match the end of the output so far
    before: str = ""  # a regex that must match the start of the remaining input


def _rules(pairs: str, dropped: str = "") -> list[Rule]:
    """Parses pairs such as `ж=zh` into rules, and adds rules that delete the letters in `dropped`.

    A source of four characters is a code point in hexadecimal, because right-to-left letters would scramble the line.
    """
    split = (pair.split("=") for pair in pairs.split())
    rules = [Rule(chr(int(source, 16)) if len(source) == 4 else source, target) for source, target in split]
    return rules + [Rule(letter, "") for letter in dropped]


# Arabic digits and punctuation. Four characters are deleted: hamza, yeh with hamza above, tatweel, and the zero-width
# non-joiner.
_ARABIC = [
    *(Rule(chr(zero + digit), str(digit)) for zero in (0x0660, 0x06F0) for digit in range(10)),
    *_rules("060C=, 061B=; 061F=? 06D4=. 066A=% 066B=. 066C=, 066D=*", dropped="\u0621\u0626\u0640\u200c"),
]

# Uyghur in Arabic script, to a spelling close to Turkish, as in thesis 8.5.1.
_UYGHUR = _rules(
    "0627=a 06D5=e 0628=b 067E=p 062A=t 062C=c 0686=ç 062E=x 062F=d 0631=r 0632=z 0698=j 0633=s 0634=ş 063A=ğ 0641=f "
    "0642=q 0643=k 06AF=g 06AD=ng 0644=l 0645=m 0646=n 06BE=h 062D=h 0648=o 06C7=u 06C6=ö 06C8=ü 06CB=v 064A=y 06D0=ë "
    "0649=i 0639=kh"
)

# Sorani Kurdish, to the Hawar alphabet of Kurmanji. Waw and yeh are glides at the start of a word and beside a vowel.
_WAW, _YEHS, _HEH, _SEAT = "\u0648", "\u06cc\u064a\u0649", "\u0647", "\u0626"
_START, _END, _VOWEL = r"(?<!\pL)", r"(?![\pL\pM])", "[aeêiîouû]"
_WRITTEN_VOWEL = f"[\u0627\u06d5\u06c6\u06ce]|{_HEH}{_END}"
_SORANI = [
    Rule(_SEAT + 2 * _WAW, "û"),
    Rule(_SEAT + _WAW, "u"),
    *(Rule(_SEAT + yeh, "î") for yeh in _YEHS),
    Rule(_WAW, "û", after=_START, before=_END),  # "and"
    Rule(2 * _WAW, "ûw", after=rf"\pL(?<!{_VOWEL})", before=_WRITTEN_VOWEL),
    Rule(2 * _WAW, "û", after=rf"\pL(?<!{_VOWEL})"),
    *(
        rule
        for letter, glide, vowel in [(_WAW, "w", "u"), *((yeh, "y", "î") for yeh in _YEHS)]
        for rule in (
            Rule(letter, glide, after=f"{_START}|{_VOWEL}"),
            Rule(letter, glide, before=_WRITTEN_VOWEL),
            Rule(letter, vowel),
        )
    ),
    # Older keyboards write the vowel as heh, with a non-joiner after it unless it ends the word.
    Rule(_HEH, "e", after=rf"\pL(?<!{_VOWEL})", before=_END),
    Rule(_HEH, "e", before="\u200c"),
    *_rules(
        "0627=a 0628=b 067E=p 062A=t 062C=c 0686=ç 062D=h 062E=x 062F=d 0631=r 0695=r 0632=z 0698=j 0633=s 0634=ş "
        "0639=' 063A=x 0641=f 06A4=v 0642=q 06A9=k 0643=k 06AF=g 0644=l 06B5=l 0645=m 0646=n 0647=h 06BE=h 06D5=e "
        "06C6=o 06CE=ê"
    ),
]

# Russian, and then the further letters of Slavic, Uralic, Turkic, Mongolic and Iranian languages.
_CYRILLIC = _rules(
    "а=a б=b в=v г=g д=d е=e ё=yo ж=zh з=z и=i й=y к=k л=l м=m н=n о=o п=p р=r с=s т=t у=u ф=f х=kh ц=ts ч=ch ш=sh "
    "щ=shch ы=y ь=' э=e ю=yu я=ya "
    "і=i ї=yi є=ye ґ=g ў=w ј=j љ=lj њ=nj ћ=ć ђ=đ џ=dž ѓ=gj ќ=kj ѕ=dz "
    "ӓ=ä ӧ=ö ӱ=ü ҥ=ng ӹ=ÿ ӝ=j ӟ=dz ӥ=i ӵ=ch ә=ä ө=ö ү=ü ұ=u һ=h қ=q ғ=ğ ң=ng җ=j ҙ=z ҫ=s ҡ=q ӑ=ă ӗ=ĕ ӳ=ü ҕ=ğ "
    "ҳ=h ҷ=j ӣ=i ӯ=u ӕ=æ ӏ='",
    dropped="ъ",
)

# Georgia's national romanisation of 2002 without its apostrophes, and the two further letters of Mingrelian.
_GEORGIAN = _rules(
    "ა=a ბ=b გ=g დ=d ე=e ვ=v ზ=z თ=t ი=i კ=k ლ=l მ=m ნ=n ო=o პ=p ჟ=zh რ=r ს=s ტ=t უ=u ფ=p ქ=k ღ=gh ყ=q შ=sh ჩ=ch "
    "ც=ts ძ=dz წ=ts ჭ=ch ხ=kh ჯ=j ჰ=h ჷ=ë ჸ='"
)

TABLES = {"uyghur": _UYGHUR + _ARABIC, "sorani": _SORANI + _ARABIC, "cyrillic": _CYRILLIC, "georgian": _GEORGIAN}
