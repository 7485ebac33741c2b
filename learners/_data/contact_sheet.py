"""A picture of some classes of each part, as the network sees them, with their boxes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from learners._data.cache import BOXES, pixel_array
from learners._data.catalogue import Catalogue

ROWS, COLUMNS, CELL, GAP, MARGIN = 8, 10, 84, 4, 220  # rows a part; pixels


def _spread(values: Sequence[int], count: int) -> Sequence[int]:
    return values if len(values) <= count else [values[index * len(values) // count] for index in range(count)]


def contact_sheet(folder: Path, parts: Mapping[str, Sequence[int]]) -> Image.Image:
    catalogue, boxes = Catalogue.load(folder), np.load(folder / BOXES)
    pixels, ends = pixel_array(folder, catalogue), np.cumsum(catalogue.sizes)
    rows = [(part, index) for part, classes in parts.items() for index in _spread(classes, ROWS)]
    sheet = Image.new("RGB", (MARGIN + COLUMNS * (CELL + GAP), len(rows) * (CELL + GAP)), "white")
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 13)
    draw = ImageDraw.Draw(sheet)
    for row, (part, index) in enumerate(rows):
        top, name = row * (CELL + GAP), catalogue.classes[index].encode(errors="replace").decode()
        lines = [name[start : start + 26] for start in range(0, min(len(name), 78), 26)]
        draw.text((GAP, top + GAP), "\n".join([*lines, f"{part}, {catalogue.sizes[index]:,} images"]), "black", font)
        ids = range(ends[index] - catalogue.sizes[index], ends[index])
        # Boxed images first, since they may be few.
        shown = [*_spread([i for i in ids if boxes[i].any()], COLUMNS), *(i for i in ids if not boxes[i].any())]
        for column, image in enumerate(shown[:COLUMNS]):
            cell = (
                Image.fromarray(pixels[image].squeeze()).convert("RGB").resize((CELL, CELL), Image.Resampling.NEAREST)
            )
            for box in boxes[image][boxes[image].any(1)]:
                ImageDraw.Draw(cell).rectangle((box * (CELL - 1)).round().tolist(), outline="lime", width=2)
            sheet.paste(cell, (MARGIN + column * (CELL + GAP), top))
    return sheet
