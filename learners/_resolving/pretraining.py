"""What a user should know of a pretrained backbone on this data. Imports no torch for a built-in one."""

from __future__ import annotations

import re
from collections.abc import Iterator

from learners._config.settings import Settings
from learners._data.catalogue import Catalogue
from learners._networks.shapes import pretrained_size, sufficient_size

_IMAGENET_TAG = re.compile(r"in(1|12|21|22)k|^(dino|mae)$")  # timm names a model's data after the dot
_WORDNET_ID = re.compile(r"n\d{8}\b")
# By a dataset's name: what ImageNet holds of it.
_IN_IMAGENET = {
    r"(mini|tiny)\W?imagenet|^imagenet": "the test classes of {}",
    r"^cub(\b|_|200)": "some of the species and photographs of {}",
    r"^cifar": "other images of most classes of {}",
    r"^meta-inat": "other images of some species of {}",
}


def pretraining_warnings(s: Settings, catalogue: Catalogue) -> Iterator[str]:
    if (own := pretrained_size(s)) is None:
        return
    size = sufficient_size(s, own)
    if s.image_size is None and catalogue.image_size < size:
        yield (
            f"backbone={s.backbone} was pretrained at {own} px, but max_image_size={s.max_image_size}, which a budget "
            f"may set, shrinks its images to {catalogue.image_size} px. That can cost most of its accuracy. To undo "
            f"it, set image_size={size}."
        )
    if (source := _pretraining_data(s)) and (held := _in_imagenet(catalogue)):
        yield (
            f"backbone={s.backbone} was pretrained on {source} holds {held}. So its scores do not show how it does on "
            "classes that it has never seen, and do not compare with those of a network trained from scratch."
        )


def _pretraining_data(s: Settings) -> str | None:
    """The words before "holds". None where the data is not known to include ImageNet."""
    if s.pretrained_model is None:  # a built-in backbone's stem
        return "ImageNet, which"
    from learners._networks.backbones.timm_facts import configuration

    tag = configuration(s.pretrained_model).tag or ""
    if tag.startswith("lvd"):
        return "data that includes ImageNet, which"
    return "ImageNet, which" if _IMAGENET_TAG.search(tag) else None


def _in_imagenet(catalogue: Catalogue) -> str | None:
    for pattern, held in _IN_IMAGENET.items():
        if re.search(pattern, catalogue.name, re.IGNORECASE):
            return held.format(catalogue.name)
    if 2 * sum(bool(_WORDNET_ID.search(name)) for name in catalogue.classes) > len(catalogue.classes):
        return f"the test classes of {catalogue.name}, to judge by their names"
    return None
