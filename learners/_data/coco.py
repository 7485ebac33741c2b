"""Annotations in the COCO style, with one class per image."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from learners._data.photographs import Photograph
from learners._data.source import Box, ImageClass
from learners._errors import InputError


def read(paths: Sequence[Path]) -> tuple[dict[int, ImageClass], list[Photograph]]:
    """Classes by id, since a name can occur twice, and the photographs of all the files."""
    categories: dict[int, dict[str, Any]] = {}
    photographs = []
    for path in paths:
        try:
            content = json.loads(path.read_bytes())
            categories |= {category["id"]: category for category in content["categories"]}
            boxes: dict[tuple[int, int], list[Box]] = defaultdict(list)
            for note in content["annotations"]:
                found = boxes[note["image_id"], note["category_id"]]
                if note.get("bbox"):
                    x, y, width, height = note["bbox"]
                    found.append((x, y, x + width, y + height))
            images = {image["id"]: image for image in content["images"]}
            for (image_id, key), found in boxes.items():
                image = images[image_id]
                size = (image["width"], image["height"]) if image.get("width") and image.get("height") else None
                photographs.append(Photograph(image["file_name"], key, tuple(found), size))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not whole COCO-style JSON ({error!r}). Download it again.") from None
    uses = Counter(category["name"] for category in categories.values())
    classes = {
        key: ImageClass(f"{c['name']} ({key})" if uses[c["name"]] > 1 else c["name"], c.get("supercategory") or "")
        for key, c in sorted(categories.items())
    }
    return classes, sorted(photographs, key=lambda photograph: photograph.name)
