"""Every setting of a run, declared once with its default, check and help text."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from learners._errors import InputError


class Settings(BaseModel):
    """A null is filled in by `resolve`, or means that the setting is off."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    learner: Literal["pn", "mn", "pmn", "r2d2"] = Field("pn", description="how references classify a query")
    batch_folding: bool = Field(False, description="every image is a query against all the others")
    localizer: Literal["none", "few_shot", "unsupervised"] = Field(
        "none", description="how foreground is told from background"
    )
    covariance_pooling: bool = Field(False, description="pool outer products instead of means")
    confusable: bool = Field(False, description="draw episodes by Confusable Learning")

    backbone: Literal["conv4", "conv4_flat"] = Field("conv4", description="the convolutional network")
    width: int = Field(64, ge=1, le=1024, description="channels of every convolution")
    mask_sharpness: float | None = Field(None, gt=0, description="s in the mask's softmax; null: 1/sqrt(width)")
    logit_scale: float | None = Field(
        None, gt=0, description="factor on squared distances and inner products; null: set per pooling"
    )
    learn_scale: bool = Field(True, description="learn one scalar on top of logit_scale (pn)")

    way: int = Field(20, ge=2, description="classes in an ordinary episode")
    shots: int = Field(5, ge=1, le=1000, description="references per class in training")
    queries: int = Field(5, ge=1, le=1000, description="queries per class in training")
    n_distractors: int = Field(5, ge=1, description="N_D, distractor classes per confusion task")
    n_tasks: int | None = Field(
        None, ge=1, description="N_T^c, confusion tasks per step; null: 2 n_estimate // (n_distractors + 2)"
    )
    n_estimate: int = Field(70, ge=2, description="N_T^e, classes per estimation episode")
    rho: float = Field(0.9, ge=0, le=1, description="share of the old confusion estimate that an update keeps")
    m_steps: int = Field(1, ge=1, le=1000, description="M, estimation episodes per step")
    confusion_temperature: float | None = Field(
        None, gt=0, description="softmax temperature in the estimation; null: 0.1 for r2d2, else 1"
    )

    lr: float = Field(1e-3, gt=0, description="Adam's learning rate")
    lr_schedule: Literal["constant", "cosine"] = Field("constant", description="how the learning rate falls")
    train_images: int = Field(
        100_000, ge=1, description="compute budget: images with a gradient, plus a third of each without"
    )
    steps: int | None = Field(None, ge=1, description="train for this many steps instead of train_images")
    precision: Literal["float32", "bfloat16"] = Field(
        "float32", description="of the backbone in training; learners and scoring use float32"
    )

    image_size: int | None = Field(None, ge=8, le=512, description="side in pixels; null: the dataset's usual size")
    max_image_size: int | None = Field(None, ge=8, description="upper limit on the usual size")
    max_step_pixels: int | None = Field(
        None, ge=1, description="a sweep lowers tuned episode sizes until a step holds this many pixels"
    )
    split_seed: int = Field(0, ge=0, description="seed of the split of classes")
    val_fraction: float | None = Field(
        None, gt=0, lt=1, description="share of classes for validation; null: 0.2, or 0.1 beside a published test set"
    )
    test_fraction: float = Field(0.2, gt=0, lt=1, description="share of classes for testing, unless published")
    max_train_classes: int | None = Field(None, ge=2, description="train on this many classes at most")

    protocol: Literal["all_way", "long_tail"] = Field(
        "all_way", description="references per scored class: score_shots, or a fifth of its images"
    )
    score_shots: int = Field(5, ge=1, description="references per class in all-way scoring")
    score_queries: int | None = Field(None, ge=1, description="most queries per class in a draw; null: all the rest")
    score_images: int | None = Field(
        None, ge=1, description="most queries in a draw, shared evenly with at least one a class; null: no limit"
    )
    score_draws: int = Field(10, ge=1, le=1000, description="draws of references and boxes that a score averages")
    box_fraction: float = Field(0.1, gt=0, le=1, description="share of scoring references with a box (few_shot)")
    reports: int = Field(10, ge=1, le=1000, description="points on the learning curve after the untrained one")

    @field_validator("learner", "localizer", "backbone", "lr_schedule", "precision", "protocol", mode="before")
    @classmethod
    def _ignore_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value


def parse(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings(**values)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        if first["type"] != "extra_forbidden":
            raise InputError(f"{name}={first['input']!r} is not allowed. {first['msg']}.") from None
        close = difflib.get_close_matches(name.lower(), Settings.model_fields, n=1)
        cure = f"Did you mean {close[0]}?" if close else "`python -m learners.train --help` lists the settings."
        raise InputError(f"There is no setting {name!r}. {cure}") from None


def value_types() -> dict[str, type]:
    """The plain type of each setting, which becomes the type of its Parquet column."""

    def plain(annotation: Any) -> type:
        if get_origin(annotation) is Literal:
            return str
        return next((option for option in get_args(annotation) if option is not NoneType), annotation)

    return {name: plain(field.annotation) for name, field in Settings.model_fields.items()}
