"""The settings by which `_data` decodes the images and splits the classes."""

import re

from pydantic import BaseModel, field_validator

from learners._config.declaring import data, planning_only, split, training

LARGEST_IMAGE = 512


class Dataset(BaseModel):
    image_size: int | None = data(
        None,
        "images are squashed to this many pixels a side; null: a pretrained backbone's size, or else the dataset's",
        ge=8,
        le=LARGEST_IMAGE,
    )
    max_image_size: int | None = data(
        None,
        "the most pixels a side where image_size is null. A frozen backbone ignores it",
        ge=8,
        applies=planning_only,
    )
    max_step_pixels: int | None = training(
        None,
        "the most pixels in a training step. A sweep narrows the tuned ranges of way, n_tasks and n_distractors to fit",
        ge=1,
        applies=planning_only,
    )
    class_lists: str | None = data(
        None,
        "a given split: cifar-fs, vinyals, or a folder with train.txt, val.txt and test.txt of class names",
        applies=planning_only,  # the data's fingerprint covers it
    )
    split_seed: int = split(0, "the seed that divides the classes into training, validation and test classes", ge=0)
    split_by_group: bool = split(
        False, "keep each group of classes, such as an alphabet, together in one part of the split", neutral=False
    )
    val_fraction: float | None = split(
        None,
        "share of the classes for validation; null: 0.2, or 0.1 where the dataset has its own test classes",
        gt=0,
        lt=1,
    )
    test_fraction: float | None = split(
        None, "share of the classes for testing; null: 0.2. 1 tests on every class, and needs steps=0", gt=0, le=1
    )
    test_groups: str | None = split(
        None, "test on the classes of these groups, as in Insecta,Arachnida. It replaces test_fraction"
    )
    max_train_classes: int | None = training(None, "train on this many classes at most", ge=2)

    @field_validator("test_groups")
    @classmethod
    def _sort_groups(cls, value: str | None) -> str | None:
        return (value and ",".join(sorted({group.strip() for group in re.split("[,;]", value)} - {""}))) or None
