"""What is known of a decoded dataset without touching its pixels."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

_FILE = "catalogue.json"


@dataclass(frozen=True)
class Catalogue:
    """The tuples have one entry per class. Images are stored class by class, in this order."""

    name: str
    fingerprint: str  # of the decoded images, boxes and classes
    synthetic: bool
    split_by_group: bool
    image_size: int
    channels: int
    has_boxes: bool
    classes: tuple[str, ...] = field(compare=False)
    groups: tuple[str, ...] = field(compare=False)
    sizes: tuple[int, ...] = field(compare=False)
    in_test: tuple[bool, ...] = field(compare=False)
    unreadable: tuple[str, ...] = field(compare=False)

    @property
    def has_test_classes(self) -> bool:
        return any(self.in_test)

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Catalogue:
        stored = json.loads((folder / _FILE).read_bytes())
        for name in ("classes", "groups", "sizes", "in_test", "unreadable"):
            stored[name] = tuple(stored[name])
        return cls(**stored)
