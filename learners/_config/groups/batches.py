"""The settings by which `_episodes` and `_training` fill a training step with images."""

from typing import Literal

from pydantic import BaseModel

from learners._config.declaring import training


class Batches(BaseModel):
    classification_share: float = training(
        0,
        "share of the budget spent first on ordinary classification; episodes get the rest",
        ge=0,
        le=1,
        neutral=0,
        applies=lambda s: s.trains and s.episodic,
    )
    classification_lr: float | None = training(
        None,
        "the learning rate of that classification, where episodes follow it; null: the same as lr",
        gt=0,
        applies=lambda s: s.classifies_first and s.trains_episodes,
    )
    last_layer: Literal["linear", "cosine"] = training(
        "linear",
        "the last layer in ordinary classification: linear, or cosine as in Baseline++",
        neutral="linear",
        applies=lambda s: s.classifies,
    )
    way: int = training(
        20, "classes in a training episode, without Confusable Learning", ge=2, applies=lambda s: s.ordinary_episodes
    )
    shots: int = training(
        5,
        "labelled images (references) of each class in a training episode",
        ge=1,
        le=1000,
        applies=lambda s: s.trains and s.episodic,
    )
    queries: int = training(
        5, "images of each class to classify in a training episode", ge=1, le=1000, applies=lambda s: s.trains_episodes
    )
    sampling: str = training(
        "uniform",
        "how an episode's classes are drawn: uniform, or proportional to the images that each has left in this pass",
        neutral="uniform",
        applies=lambda s: s.ordinary_episodes,
    )
    flip: bool = training(
        False, "mirror each training image with probability 1/2", neutral=False, applies=lambda s: s.trains
    )
    batch_size: int = training(128, "images in a step of ordinary classification", ge=2, applies=lambda s: s.classifies)
    affine: float = training(
        0,
        "strength of random turns, shears, scalings and shifts of the training images; 1 turns them by up to 10 "
        "degrees",
        ge=0,
        le=4,
        neutral=0,
        applies=lambda s: s.trains,
    )
