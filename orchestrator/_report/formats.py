"""A table as LaTeX, Markdown or CSV. Users' names stay text in each."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Entry:
    text: str
    number: float | None = None  # by which the page sorts
    bold: bool = False
    verdict: str = ""  # by which the page colours it


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[Entry]]
    labels: int  # so many leading columns are text, and the rest numbers
    frame: pd.DataFrame  # the unrounded values, for CSV


_LONG_NAME = 28  # characters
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
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_UNICODE_MACRO = (
    r"\providecommand{\fewsweepchar}[2]{\ifdefined\Umathcode#2\else[U+#1]\fi}"
    " % pdfLaTeX shows the code point; XeLaTeX and LuaLaTeX the character"
)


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


def _latex_columns(table: Table) -> str:
    """A column of long names wraps, so that the table stays within the page."""
    widths = [max((len(row[column].text) for row in table.rows), default=0) for column in range(table.labels)]
    share = 0.4 / max(1, sum(width > _LONG_NAME for width in widths))
    wrapping = f"p{{{share:.2f}\\linewidth}}"
    return "".join(wrapping if width > _LONG_NAME else "l" for width in widths) + "r" * (
        len(table.header) - table.labels
    )


def latex(table: Table, name: str) -> bytes:
    def entry(value: Entry, column: int) -> str:
        text = latex_text(value.text)
        text = text if column < table.labels else text.replace("{-}", "$-$")
        return f"\\textbf{{{text}}}" if value.bold else text

    body = [
        r"\begin{table}",
        r"\centering\small",
        f"\\caption{{{latex_text(table.caption)}}}",
        f"\\label{{tab:{name}}}",
        f"\\begin{{tabular}}{{{_latex_columns(table)}}}",
        r"\toprule",
        " & ".join(map(latex_text, table.header)) + r" \\",
        r"\midrule",
        # {} keeps a leading parenthesis from being read as an argument of the rule above.
        *("{}" + " & ".join(entry(value, column) for column, value in enumerate(row)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    macro = [_UNICODE_MACRO] if any("\\fewsweepchar" in line for line in body) else []
    return "\n".join([r"% Needs \usepackage{booktabs}.", *macro, *body, ""]).encode()


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def markdown(table: Table) -> bytes:
    rule = [":--"] * table.labels + ["--:"] * (len(table.header) - table.labels)
    rows = [[f"**{_markdown_text(e.text)}**" if e.bold else _markdown_text(e.text) for e in row] for row in table.rows]
    lines = [f"| {' | '.join(row)} |" for row in (list(map(_markdown_text, table.header)), rule, *rows)]
    return "\n".join([*lines, "", _markdown_text(table.caption), ""]).encode()


def _no_formula(value: object) -> object:
    """A spreadsheet would run text that starts like a formula. Plain numbers are left alone."""
    risky = (
        isinstance(value, str)
        and re.match(r"\s*[=+\-@]|[\t\r]", value)
        and not re.fullmatch(r"-[\d.]+(e.?\d+)?", value)
    )
    return f"'{value}" if risky else value


def csv(frame: pd.DataFrame) -> bytes:
    safe = frame.astype(object).map(_no_formula).set_axis([_no_formula(name) for name in frame.columns], axis=1)
    return safe.to_csv(index=False, na_rep="NA", lineterminator="\r\n").encode()


def every_format(table: Table, name: str) -> dict[str, bytes]:
    """By the ending of the file's name."""
    return {"tex": latex(table, name), "md": markdown(table), "csv": csv(table.frame)}
