"""Fit settings and search ranges to a dataset, before anything trains. Imports no torch."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from learners._budget import step_cost, step_count
from learners._data.catalogue import Catalogue
from learners._data.split import Split, split_classes
from learners._errors import InputError
from learners._settings import Settings, parse

_CONFUSABLE_ONLY = ("n_distractors", "n_tasks", "n_estimate", "rho", "m_steps", "confusion", "measure_estimation")
_PLANNING_ONLY = ("max_image_size", "max_step_pixels")
# Training classes that each setting needs beyond its own value.
_EXTRA_CLASSES = {"way": 0, "n_distractors": 1, "n_tasks": 0, "n_estimate": 0}


def map_side(s: Settings, image_size: int) -> int:
    return image_size // (8 if s.backbone == "conv4" else 16)


def resolve(values: Mapping[str, Any], catalogue: Catalogue) -> dict[str, Any]:
    """The settings that apply to this run, with every default filled in. Resolving them again changes nothing."""
    given = parse(values)
    defaults = {
        "mask_sharpness": 1 / math.sqrt(given.width),
        "logit_scale": _logit_scale(given, catalogue.image_size),
        "n_tasks": max(1, 2 * given.n_estimate // (given.n_distractors + 2)),
        "confusion_temperature": 0.1 if given.learner == "r2d2" else 1.0,
    }
    split = split_classes(catalogue, given)
    filled: dict[str, Any] = {name: value for name, value in defaults.items() if getattr(given, name) is None}
    filled |= {
        "image_size": catalogue.image_size,
        "val_fraction": split.val_fraction,
        "test_fraction": split.test_fraction,
    }
    if given.confusion == "full":
        filled |= {"rho": 0.0, "n_estimate": len(split.train), "m_steps": 1}
    if given.trains_on_references:  # every draw would be a training of its own
        filled["score_draws"] = 1
    s = given.model_copy(update=filled)
    _check_learner(s)
    _check_network(s, catalogue)
    _check_episodes(s, catalogue, split)
    _check_scoring(s, catalogue, split)
    return s.model_dump(exclude=_inapplicable(s), exclude_none=True)


def _logit_scale(s: Settings, image_size: int) -> float:
    """A scale that gives squared distances about the same size under every pooling."""
    if s.covariance_pooling:
        return 24 / s.width**2
    if s.backbone == "conv4_flat":
        return 16 / (s.width * max(1, map_side(s, image_size)) ** 2)
    return 16 / (s.width * (1 if s.localizer == "none" else 2))


def _inapplicable(s: Settings) -> set[str]:
    boxed, ordinary = s.localizer == "few_shot", s.episodic and not s.confusable
    applies = {
        **dict.fromkeys(_PLANNING_ONLY, False),
        **dict.fromkeys(_CONFUSABLE_ONLY, s.confusable),
        **dict.fromkeys(("way", "sampling"), ordinary),
        **dict.fromkeys(("shots", "queries"), s.episodic),
        **dict.fromkeys(("localizer_training", "boxes_per"), boxed),
        "confusion_temperature": s.confusable and s.confusion != "hard",
        "batch_size": not s.episodic,
        "full_context": s.learner in ("mn", "pmn"),
        "mask_sharpness": s.localizer != "none",
        "localizer_images": boxed and ordinary and not s.batch_folding and s.localizer_training != "untrained",
        "box_fraction": boxed and s.boxes_per == "class",
        "logit_scale": s.learner in ("pn", "r2d2"),
        "learn_scale": s.learner == "pn",
        "passes": s.steps is None,
        "train_images": s.steps is None and s.passes is None,
        "score_way": s.protocol == "episodic",
        "score_shots": s.protocol != "long_tail",
    }
    return {name for name, used in applies.items() if not used}


def _check_learner(s: Settings) -> None:
    if not s.episodic:
        if s.batch_folding or s.localizer != "none" or s.covariance_pooling or s.confusable:
            raise InputError(
                f"learner={s.learner} is a plain classifier, without batch_folding, localizer, covariance_pooling or "
                "confusable. Turn them off, or exclude these cells."
            )
        if s.protocol == "episodic":
            raise InputError(f"learner={s.learner} would be trained for every episode. Use all_way or long_tail.")
        if s.learner in ("transfer_top", "transfer_full") and s.backbone != "resnet50":
            raise InputError(f"learner={s.learner} transfers from ImageNet. Set backbone=resnet50, or use transfer.")
    if s.full_context and s.learner in ("mn", "pmn"):
        if s.batch_folding:
            raise InputError(
                "full_context reads all references in one pass, so no image can be left out for batch_folding. "
                "Turn one of them off."
            )
        if s.localizer == "few_shot" and s.localizer_training == "untrained":
            raise InputError("full_context cannot take a localizer that it was not trained with. Turn one of them off.")


def _check_scoring(s: Settings, catalogue: Catalogue, split: Split) -> None:
    if s.protocol == "episodic" and s.score_way > (fewest := min(len(split.val), len(split.test))):
        raise InputError(f"score_way={s.score_way}, but {catalogue.name} has only {fewest} classes to score. Lower it.")
    if s.localizer == "few_shot" and s.boxes_per == "supercategory" and not any(catalogue.groups):
        raise InputError(f"boxes_per=supercategory needs supercategories, but {catalogue.name} has none. Use class.")


def _check_network(s: Settings, catalogue: Catalogue) -> None:
    side = map_side(s, catalogue.image_size)
    if s.backbone == "resnet50" and catalogue.image_size % 16:
        raise InputError(f"resnet50 needs an image_size that 16 divides, not {catalogue.image_size}. Try 224.")
    if s.flip and not catalogue.flippable:
        raise InputError(f"A mirrored character of {catalogue.name} is another character. Set flip=false.")
    if side < 1:
        raise InputError(f"image_size={catalogue.image_size} is too small for {s.backbone}. Raise it to 16 or more.")
    if side == 1 and (s.localizer != "none" or s.covariance_pooling):
        raise InputError(
            f"{s.backbone} turns {catalogue.image_size} px into a 1×1 map, where localization and covariance "
            "pooling mean nothing. Use conv4 with image_size 16 or more, or turn both off."
        )
    if s.localizer == "few_shot" and not catalogue.has_boxes:
        raise InputError(
            f"localizer=few_shot needs bounding boxes, but {catalogue.name} has none. "
            "Leave that level out; in a sweep, name the others, as in --only localizer=none."
        )


def _check_episodes(s: Settings, catalogue: Catalogue, split: Split) -> None:
    classes = len(split.train)
    if "localizer_images" not in _inapplicable(s) and s.localizer_images >= s.queries:
        raise InputError(f"localizer_images={s.localizer_images} leaves none of {s.queries} queries. Raise queries.")
    for name in ("n_distractors", "n_estimate", "n_tasks") if s.confusable else ("way",) if s.episodic else ():
        value = getattr(s, name)
        if value + _EXTRA_CLASSES[name] > classes:
            raise _too_few_classes(name, value, classes, catalogue)
    if step_count(s, 1) < 1:
        cost = math.ceil(step_cost(s))
        raise InputError(
            f"train_images={s.train_images} does not pay for one step, which costs {cost}. "
            f"Raise it to {cost} or more, or make the episodes smaller."
        )


def _too_few_classes(name: str, value: int, classes: int, catalogue: Catalogue) -> InputError:
    extra = _EXTRA_CLASSES[name]
    return InputError(
        f"{name}={value} needs {value + extra} training classes, but {catalogue.name} has {classes}. "
        f"Lower it to {classes - extra} or less."
    )


def fit_ranges(
    params: Mapping[str, Mapping[str, Any]], values: Mapping[str, Any], catalogue: Catalogue
) -> dict[str, dict[str, Any]]:
    """Lower the bounds of tuned episode sizes to what the classes, and `max_step_pixels`, allow."""
    s = parse(values)
    classes = len(split_classes(catalogue, s).train)
    ranges = {name: dict(param) for name, param in params.items()}
    sized = {name: ranges[name] for name in _EXTRA_CLASSES if "high" in ranges.get(name, {})}
    for name, param in sized.items():
        limit = classes - _EXTRA_CLASSES[name]
        # An estimation episode of all the classes is the whole matrix, which is what a larger one asks for.
        if param["low"] > limit and name != "n_estimate":
            raise _too_few_classes(name, param["low"], classes, catalogue)
        param["low"], param["high"] = min(param["low"], limit), min(param["high"], limit)
    if s.max_step_pixels is not None:
        _fit_memory(sized, s.max_step_pixels // (catalogue.image_size**2 * (s.shots + s.queries)))
    for param in sized.values():
        if "default" in param:
            param["default"] = min(param["default"], param["high"])
    return ranges


def _fit_memory(sized: dict[str, dict[str, Any]], classes_per_step: int) -> None:
    def lower(param: dict[str, Any], high: float) -> None:
        param["high"] = max(param["low"], min(param["high"], int(high)))

    if "way" in sized:
        lower(sized["way"], classes_per_step)
    if "n_tasks" in sized and "n_distractors" in sized:
        tasks, distractors = sized["n_tasks"], sized["n_distractors"]
        lower(tasks, tasks["high"] * math.sqrt(classes_per_step / (tasks["high"] * (distractors["high"] + 1))))
        lower(distractors, classes_per_step / tasks["high"] - 1)
