"""The settings of Confusable Learning, which `_episodes` reads."""

from typing import Literal

from pydantic import BaseModel

from learners._config.declaring import training


class Confusable(BaseModel):
    confusable_tasks: Literal["separate", "pooled"] = training(
        "separate",
        "separate: each target class gets a task of its own; pooled: targets and distractors form one episode",
        neutral="separate",
        applies=lambda s: s.confusable,
    )
    confusion: str = training(
        "soft",
        "how distractors are found: soft (from predicted probabilities), hard (from counts of predictions), full "
        "(from a matrix computed anew at each step), prototypes (nearby class means) or uniform (at random). Write "
        "none only with confusable=false",
        neutral="soft",
        applies=lambda s: s.confusable,
    )
    prototype_temperature: float = training(
        0.15,
        "with confusion=prototypes: the lower it is, the nearer distractors are to their target",
        gt=0,
        applies=lambda s: s.keeps_prototypes,
    )
    refresh_every: int = training(
        100,
        "with confusion=prototypes: compute all class means anew after this many steps",
        ge=1,
        applies=lambda s: s.keeps_prototypes,
    )
    refresh_images: int = training(
        2,
        "with confusion=prototypes: images of each class from which its mean is computed anew",
        ge=1,
        le=1000,
        applies=lambda s: s.keeps_prototypes,
    )
    measure_estimation: bool = training(
        False,
        "also report the time and memory that estimating the confusion takes in one step",
        neutral=False,
        applies=lambda s: s.estimates_matrix,
    )
    n_distractors: int = training(
        5, "classes that are set against each target class (the paper's N_D)", ge=1, applies=lambda s: s.confusable
    )
    n_tasks: int | None = training(
        None,
        "target classes in a step (the paper's N_T^c); null: enough for about the images of an ordinary episode",
        ge=1,
        applies=lambda s: s.confusable,
    )
    n_estimate: int = training(
        70,
        "classes in each episode that measures the model's confusion (the paper's N_T^e)",
        ge=2,
        applies=lambda s: s.estimates_matrix,
    )
    rho: float = training(
        0.9,
        "share of the old confusion estimate that an update keeps (the paper's rho)",
        ge=0,
        le=1,
        applies=lambda s: s.estimates_matrix,
    )
    m_steps: int = training(
        1,
        "episodes that measure the model's confusion after each training step (the paper's M)",
        ge=1,
        le=1000,
        applies=lambda s: s.estimates_matrix,
    )
    confusion_temperature: float | None = training(
        None,
        "softmax temperature in measuring the confusion; null: 0.1 for r2d2, mahalanobis and logistic, else 1",
        gt=0,
        applies=lambda s: s.estimates_matrix and not s.confusion_spec.counts_predictions,
    )
