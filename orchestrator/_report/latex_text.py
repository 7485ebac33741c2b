"""Users' text as LaTeX, and how wide it will be."""

from __future__ import annotations

import re
import unicodedata
from functools import cache

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*-`!?"},  # no optional argument, no ligature
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "–": "--",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "−": "$-$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "…": r"\dots{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
UNICODE_MACRO = (
    r"\providecommand{\fewsweepchar}[2]{\ifdefined\Umathcode#2\else[U+#1]\fi}"
    " % pdfLaTeX shows the code point; XeLaTeX and LuaLaTeX the character"
)


# Upper bounds for Computer Modern at 10 points, in ems. Times and the like are narrower.
_EMS = {
    **dict.fromkeys("il.,:;!|'`[]", 0.28),
    **dict.fromkeys(" fjI-", 0.34),
    **dict.fromkeys("()rst", 0.4),
    **dict.fromkeys("cez†‡", 0.45),
    **dict.fromkeys("0123456789ago/*$_–↑↓", 0.5),
    **dict.fromkeys("bdhknpquvxyS", 0.56),
    **dict.fromkeys("m%#", 0.84),
    **dict.fromkeys("MW…", 1.2),
}
_MOST_LINES = 15  # of a name, so that one row fits on a page with its headings
_STRETCH = {9: 1.03, 8: 1.07, 7: 1.16, 6: 1.25, 5: 1.42}  # smaller sizes are drawn wider
_BOLD = 1.17


@cache
def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    if character.isspace():
        return " "
    if character.isascii() and character.isprintable():
        return character
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    if "α" <= character <= "ω" and character not in "ος":
        return f"$\\{unicodedata.name(character).split()[-1].lower().replace('lamda', 'lambda')}$"
    return f"\\fewsweepchar{{{ord(character):04X}}}{{{character if character.isprintable() else ''}}}"


def latex_text(text: str) -> str:
    return "".join(map(_latex_character, text))


def latex_prose(text: str) -> str:
    """For running text, in which a long name must be able to break."""
    pieces = re.sub(r"\S{16,}", lambda word: "\0".join(re.findall(r".{1,10}?[_,=/]|.{1,10}", word[0])), text)
    return r"\allowbreak{}".join(map(latex_text, pieces.split("\0")))


@cache
def _ems(character: str) -> float:
    if character.isspace():
        return _EMS[" "]
    return 5.5 if "fewsweepchar" in _latex_character(character) else _EMS.get(character, 0.79)


def width(text: str, size: int, bold: bool = False) -> float:
    """In points, at most."""
    return sum(map(_ems, text)) * size * _STRETCH[size] * (_BOLD if bold else 1)


def lines(text: str, room: float, size: int, bold: bool = False) -> list[str]:
    """Broken at spaces and signs, and inside a word only if that is wider than the room."""
    if width(text, size, bold) <= room:
        return [text]
    found = [""]
    for word in words(text):
        for piece in [word] if width(word.rstrip(), size, bold) <= room else word:
            if found[-1] and width((found[-1] + piece).rstrip(), size, bold) > room:
                found.append("")
            found[-1] += piece
    kept = found if len(found) <= _MOST_LINES else [*found[: _MOST_LINES - 1], "…"]
    return [line.strip() for line in kept]


def words(text: str) -> list[str]:
    """With the spaces that follow them. A line may end after each."""
    return re.findall(r"[^\s_=/]*[_=/]\s*|[^\s_=/]+\s*|\s+", text)
