"""A table as LaTeX that fits its page, and that needs no package but booktabs."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass
from itertools import accumulate

from orchestrator._report.latex_text import UNICODE_MACRO, latex_prose, latex_text, lines, width, words
from orchestrator._report.table import VIEW, Block, Document, Entry, Table

# In points: the narrowest column and page of the usual two-column styles, and the page of a plain article.
_COLUMN, _TWO_COLUMNS, _PAGE, _HEIGHT = 219, 450, 345, 520
_SIZES = {9: 6, 8: 6, 7: 5}  # of the text, and of its subscripts
_GAP = 7  # between columns
_ROOMY_TEXT, _NARROW_TEXT = 90, 40  # a column of text is not wrapped below this, unless the table is cut into blocks
_MOST_WAITING = 10  # floats, of which LaTeX holds only a few dozen
_SPREAD = re.compile(r"(\S+) (± [\d.]+|\[[-\d., ]+\])([MGT]?[†‡]?)")


@dataclass(frozen=True)
class _Layout:
    size: int
    widths: list[float]  # of each column, with its gap
    blocks: list[list[int]]


def _number_width(entry: Entry, size: int) -> float:
    if parts := _SPREAD.fullmatch(entry.text.replace(" -", " −")) or _SPREAD.fullmatch(entry.text):
        spread = parts[2].replace(" ", "").replace("-", "−")
        return _number_width(Entry(parts[1] + parts[3], bold=entry.bold), size) + width(spread, _SIZES[size]) + 1
    return width(entry.text.replace("-", "−"), size, entry.bold)


def _number(entry: Entry) -> str:
    parts = _SPREAD.fullmatch(entry.text)
    text = latex_text(parts[1] if parts else entry.text).replace("{-}", "$-$")
    text = f"\\textbf{{{text}}}" if entry.bold else text
    return f"{text}$_{{{parts[2].replace('±', chr(92) + 'pm')}}}${latex_text(parts[3])}" if parts else text


def _widths(table: Table, size: int) -> tuple[list[float], list[float]]:
    """Of each column without wrapping, and with as much as leaves it readable."""
    natural, least = [], []
    shares = {c: (text, len(members)) for text, members in table.spans(range(len(table.header))) for c in members}
    for column, heading in enumerate(table.header):
        entries, (group, members) = {row[column] for row in table.rows}, shares[column]
        headings = [width(word.rstrip(), size) for word in words(heading)] + [width(heading, size) / 3]
        headings += [width(word.rstrip(), size) / members for word in words(group)]
        needed = min(_ROOMY_TEXT, max(headings))
        if column < table.labels:
            whole = max((width(entry.text, size, entry.bold) for entry in entries), default=0)
            least.append(max(needed, min(whole, _ROOMY_TEXT)) + _GAP)
        else:
            whole = max((_number_width(entry, size) for entry in entries), default=0)
            least.append(max(needed, whole) + _GAP)
        natural.append(max(least[-1], whole + _GAP, width(heading, size) + _GAP, width(group, size) / members + _GAP))
    return natural, least


def _whole(table: Table, room: float, sizes: list[int]) -> _Layout | None:
    """In one block, with the largest of these sizes that needs no wrapped text, or else the largest that fits."""
    found = []
    for size in sizes:
        natural, widths = _widths(table, size)
        if (spare := room + _GAP - sum(widths)) < 0:
            continue
        for columns in (range(table.labels), range(table.labels, len(widths))):
            wanted = sum(natural[column] - widths[column] for column in columns)
            share, spare = min(1, spare / wanted) if wanted else 0, max(0, spare - wanted)
            for column in columns:
                widths[column] += share * (natural[column] - widths[column]) + 1e-6
        is_wrapped = sum(widths[: table.labels]) < sum(natural[: table.labels])
        found.append((is_wrapped or size == 7, _Layout(size, widths, [list(range(len(widths)))])))
    return min(found, key=lambda option: option[0])[1] if found else None


def _layout(table: Table, room: float) -> _Layout:
    if whole := _whole(table, room, list(_SIZES)):
        return whole
    widths, labels = _widths(table, 7)[1], table.labels
    numbers = widths[labels:]
    for_text = room + _GAP - sum(numbers)
    if for_text < sum(min(own, _NARROW_TEXT) for own in widths[:labels]):
        for_text = min(sum(widths[:labels]), room - max(numbers, default=0))
    widths[:labels] = [own * for_text / sum(widths[:labels]) for own in widths[:labels]]
    return _Layout(7, widths, table.blocks(widths, room + _GAP - for_text + 1e-6))


def _stacked(texts: list[str], place: str, alignment: str, bold: bool = False) -> str:
    marked = [f"\\textbf{{{latex_text(text)}}}" if bold else latex_text(text) for text in texts]
    stack = "\\\\".join(marked)
    return stack if len(texts) == 1 else f"\\begin{{tabular}}[{place}]{{@{{}}{alignment}@{{}}}}{stack}\\end{{tabular}}"


def _block(table: Table, layout: _Layout, columns: list[int]) -> tuple[Block, int, list[int]]:
    """With the lines of its head, and of each row."""

    def wrapped(text: str, spanned: list[int], bold: bool = False) -> list[str]:
        return lines(text, sum(layout.widths[column] for column in spanned) - _GAP, layout.size, bold)

    alignments = ["l" if column < table.labels else "r" for column in columns]
    headings = [wrapped(table.header[column], [column]) for column in columns]
    head = [f"\\begin{{tabular}}{{@{{}}{''.join(alignments)}@{{}}}}", r"\toprule"]
    groups = [(wrapped(text, members), len(members)) for text, members in table.spans(columns)] if table.groups else []
    if groups:
        cells = (f"\\multicolumn{{{count}}}{{c}}{{{_stacked(texts, 'b', 'c')}}}" for texts, count in groups)
        ends = zip(groups, accumulate(count for _, count in groups), strict=True)
        rules = (f"\\cmidrule(l){{{end - count + 1}-{end}}}" for (texts, count), end in ends if texts != [""])
        head += [" & ".join(cells) + r" \\", "".join(rules)]
    # {} keeps a leading parenthesis from being read as an argument of the rule above.
    head += ["{}" + " & ".join(map(_stacked, headings, "b" * len(columns), alignments)) + r" \\", "\\midrule\n"]
    rows, heights = [], []
    for row in table.rows:
        texts = [wrapped(row[column].text, [column], row[column].bold) for column in range(table.labels)]
        labels = [_stacked(own, "t", "l", entry.bold) for own, entry in zip(texts, row, strict=False)]
        rows.append("{}" + " & ".join([*labels, *(_number(row[c]) for c in columns[table.labels :])]) + " \\\\\n")
        heights.append(max(map(len, texts), default=1))
    head_lines = 2 + max(map(len, headings)) + max((len(texts) + 1 for texts, _ in groups), default=0)
    return Block("\n".join(head), rows, "\\bottomrule\n\\end{tabular}\n"), head_lines, heights


def _floats(table: Table, name: str, layout: _Layout, environment: str) -> Document:
    blocks, heads, heights = zip(*(_block(table, layout, columns) for columns in layout.blocks), strict=True)
    leading = layout.size + 2
    room = (_HEIGHT - 12 * (2 + len(table.caption) // 45)) / leading
    begin, end = f"\\begin{{{environment}}}\n\\centering\\sloppy\n", f"\\end{{{environment}}}\n"
    font = f"\\fontsize{{{layout.size}}}{{{leading}}}\\selectfont\\setlength{{\\tabcolsep}}{{{_GAP / 2}pt}}\n"
    start = f"{begin}\\caption{{{latex_prose(table.caption)}{VIEW}}}\n\\label{{tab:{name}}}\\smallskip\n{font}"
    if sum(heads) + sum(map(sum, heights)) <= room:
        return Document(start, list(blocks), end, joint="\\par\\medskip\n")
    # The page may sort the rows, so the tallest ones must fit together.
    at_once = max(1, sum(used <= room - max(heads) for used in accumulate(sorted(heights[0], reverse=True))))
    flush = "\\clearpage\n" if len(blocks) * len(table.rows) / at_once > _MOST_WAITING else ""
    joint = f"{end}{flush}{begin}Table~\\ref{{tab:{name}}}, continued.\\par\\medskip\n{font}"
    return Document(start, list(blocks), end, at_once, joint)


def latex(table: Table, name: str) -> Document:
    in_column = _whole(table, _COLUMN, list(_SIZES) if table.is_main else [9])
    layout = in_column or _layout(table, _PAGE)
    body = _floats(table, name, layout, "table" if in_column else "table*")
    if table.is_main and len((wide := _layout(table, _TWO_COLUMNS)).blocks) < len(layout.blocks):
        either = _floats(table, name, wide, "table*").text(), body.text()
        test = f"\\ifdim\\textwidth>{_TWO_COLUMNS}pt % A wide page. The same table for a narrow one follows.\n"
        body = Document(f"{test}{either[0]}\\else\n{either[1]}\\fi\n", [])
    # The page may add a level's name to the caption of the cells.
    macro = [UNICODE_MACRO] if name == "cells" or "\\fewsweepchar" in body.text() else []
    notes = [f"% {line}" for line in textwrap.wrap("".join(c if c.isprintable() else " " for c in table.notes), 116)]
    opening = "\n".join([r"% Needs \usepackage{booktabs}.", *notes, *macro, ""])
    return Document(opening + body.start, body.blocks, body.end, body.rows_at_once, body.joint)
