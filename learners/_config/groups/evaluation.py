"""The settings by which `_evaluation` draws and scores tasks."""

from typing import Literal

from pydantic import BaseModel

from learners._config.declaring import scoring, training


class Evaluation(BaseModel):
    protocol: Literal["all_way", "long_tail", "episodic"] = scoring(
        "all_way",
        "the scored task: all_way (every held-out class), long_tail (the same, with a fifth of each class labelled) "
        "or episodic (score_way classes)",
    )
    score_way: int = scoring(
        5, "classes in a scored task, with protocol=episodic", ge=2, applies=lambda s: s.protocol == "episodic"
    )
    score_shots: int = scoring(
        5,
        "labelled images of each class in a scored task. protocol=long_tail ignores it",
        ge=1,
        applies=lambda s: s.protocol != "long_tail",
    )
    score_queries: int | None = scoring(
        None, "the most queries of each class in a scored task; null: every image that is not a reference", ge=1
    )
    score_images: int | None = scoring(
        None, "the most queries in a scored task, though each class keeps at least one; null: no limit", ge=1
    )
    query_concentration: float | None = scoring(
        None,
        "make the classes' numbers of queries unequal, by a Dirichlet distribution of this concentration. 2 is usual,"
        " and lower is more unequal; null: equal numbers",
        ge=0.01,
        le=1e6,
        applies=lambda s: s.protocol == "episodic",
    )
    reserved_shots: int | None = scoring(
        None,
        "score only the classes and queries that this many shots would leave. A sweep sets it for you, so that cells "
        "with different score_shots take the same test",
        ge=1,
    )
    group_copies: bool | None = scoring(
        None,
        "let a scored task take only one of an image and its near copies; null: true, where your images hold any",
        neutral=False,
    )
    score_draws: int = scoring(10, "how many tasks are drawn and averaged for a score", ge=1, le=100_000)
    score_turns: bool = scoring(
        False,
        "score each task in all four quarter turns of its images, and average the logits",
        neutral=False,
    )
    box_fraction: float = scoring(
        0.1,
        "share of each class's references whose box the few_shot localizer sees in scoring. It sees at least one",
        gt=0,
        le=1,
        applies=lambda s: s.needs_boxes and s.boxes_per == "class",
    )
    boxes_per: Literal["class", "supercategory"] = scoring(
        "class",
        "which boxes the few_shot localizer sees in scoring: class (box_fraction of each class) or supercategory (one"
        " in each group of classes)",
        neutral="class",
        applies=lambda s: s.needs_boxes,
    )
    reports: int = training(
        10,
        "how often training pauses to score the validation classes, which gives the learning curve",
        ge=1,
        le=1000,
        applies=lambda s: s.trains,
    )
    test_curve: bool = scoring(
        False,
        "add test_top1 and test_loss to the learning curves of final runs",
        neutral=False,
        applies=lambda s: s.trains and not s.trains_on_references,
    )
