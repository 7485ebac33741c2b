"""Every setting of a run, declared once: its purpose, default, check, help text, and the runs that it applies to."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError, ValidationInfo, field_validator

from fewsweep_io.errors import InputError
from learners._config import registry
from learners._config.declaring import NO_NEUTRAL, Declaration, Purpose, data, planning_only, scoring, split, training
from learners._config.registry import NONE, ROLES, spellings
from learners._config.specs import (
    BackboneSpec,
    ClassifierSpec,
    ConfusionSpec,
    LearnerSpec,
    LocalizerSpec,
    PoolingSpec,
    SamplerSpec,
)

LARGEST_IMAGE = 512


class Settings(BaseModel):
    """A null is filled in by `resolve`, or means that the setting is off."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    _options: dict[str, Any] = PrivateAttr(default_factory=dict)  # the parts' own settings, as `role.name`

    learner: str = training("pn", f"how queries are classified: {spellings('learner')} or FILE:CLASS")
    batch_folding: bool = training(False, "in training, classify every image of an episode against all the others")
    localizer: str = training(
        NONE, f"how the object is told from its background: {spellings('localizer')} or FILE:CLASS"
    )
    covariance_pooling: bool = training(
        False, "describe an image by the mean product of each pair of channels, not by each channel's mean"
    )
    confusable: bool = training(False, "train on classes that the model confuses with each other (Confusable Learning)")

    pooling: str | None = training(
        None,
        f"how a feature map becomes a vector: {spellings('pooling')} or FILE:CLASS; "
        "null: average, unless covariance_pooling is true",
    )
    backbone: str = data(
        "conv4", f"the network that turns an image into features: {spellings('backbone')} or FILE:CLASS"
    )
    pretrained: bool = data(
        False,
        "start a timm backbone from its published weights, and train all of it",
        applies=lambda s: "pretrained" in s.backbone_spec.settings,
    )
    frozen: bool = data(
        False,
        "keep a timm backbone at its pretrained weights, so that its features are computed only once",
        neutral=False,
    )
    weights: str | None = data(
        None,
        "a file with the pretrained weights of a timm backbone; null: download the published ones",
        applies=planning_only,
    )
    weights_hash: str | None = data(
        None, "a hash of the pretrained weights, for the run's id. It is filled in for you", pattern="^[0-9a-f]+$"
    )
    head: Literal["none", "linear", "conv"] | None = training(
        None,
        "layers to train on a frozen backbone: none, linear or conv; null: linear with covariance pooling, else none",
        applies=lambda s: s.frozen,
    )
    width: int = training(
        64,
        "channels of each convolution in Conv-4, or of the features that a head gives",
        ge=1,
        le=1024,
        applies=lambda s: (
            "width" in s.backbone_spec.settings or (s.head_layers != "none" if s.frozen else s.covariance_pooling)
        ),
    )
    mask_sharpness: float | None = training(
        None,
        "how sharply a localizer divides object from background; null: 1/sqrt(the map's channels)",
        gt=0,
        applies=lambda s: s.localizes and not s.has_oracle,
    )
    logit_scale: float | None = training(
        None,
        "multiplies the squared distances of pn and the inner products of r2d2; null: chosen to suit the pooling",
        gt=0,
        applies=lambda s: "logit_scale" in s.learner_spec.settings,
    )
    learn_scale: bool = training(
        True,
        "let pn learn a further factor on its logits",
        applies=lambda s: s.trains_episodes and "learn_scale" in s.learner_spec.settings,
    )
    full_context: bool = training(
        False,
        "let an LSTM adapt each vector to the task's references (mn and pmn only)",
        neutral=False,
        applies=lambda s: "full_context" in s.learner_spec.settings,
    )
    localizer_training: Literal["joint", "no_gradient", "untrained"] = training(
        "joint",
        "how the few_shot localizer trains: joint (with the network), no_gradient (its mask passes no gradient) or "
        "untrained (it is added only for scoring)",
        neutral="joint",
        applies=lambda s: s.trains and s.needs_boxes,
    )
    localizer_images: int = training(
        0,
        "how many of a class's training queries only show their box to the few_shot localizer, and are not "
        "classified. Not used with batch folding",
        ge=0,
        neutral=0,
        applies=lambda s: (
            s.needs_boxes and s.ordinary_episodes and not s.batch_folding and s.localizer_training != "untrained"
        ),
    )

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
        "softmax temperature in measuring the confusion; null: 0.1 for r2d2 and logistic, else 1",
        gt=0,
        applies=lambda s: s.estimates_matrix and not s.confusion_spec.counts_predictions,
    )

    lr: float = training(1e-3, "Adam's learning rate", gt=0, applies=lambda s: s.trains)
    lr_schedule: Literal["constant", "cosine", "step"] = training(
        "constant",
        "constant, cosine (falls smoothly to 0) or step (halves after each fifth of the training)",
        applies=lambda s: s.trains,
    )
    train_images: int = training(
        100_000,
        "the length of training, in images through the backbone. One that needs no gradient counts a third",
        ge=1,
        applies=lambda s: s.steps is None and s.passes is None,
    )
    passes: int | None = training(
        None,
        "the length of training, in passes over the training images. It replaces train_images",
        ge=1,
        applies=lambda s: s.steps is None,
    )
    steps: int | None = training(
        None, "the length of training, in steps. It replaces train_images and passes. 0 scores without training", ge=0
    )
    patience: int | None = training(
        None,
        "stop after this many reports in a row without a better val_top1; null: never",
        ge=1,
        applies=lambda s: s.trains,
    )
    keep: Literal["last", "best"] = training(
        "last",
        "which weights are scored: last, or best (those of the report with the highest val_top1)",
        neutral="last",
        applies=lambda s: s.trains,
    )
    precision: Literal["float32", "bfloat16"] = training(
        "float32",
        "float32 or bfloat16, for the backbone in training. Learners and scoring always use float32",
        applies=lambda s: s.trains,
    )
    compile: Literal["off", "kernels", "graphs"] = training(
        "off",
        "on a GPU, compile the backbone for training: off, kernels (torch.compile) or graphs (with CUDA graphs too)",
        neutral="off",
        applies=lambda s: s.trains,
    )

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

    def model_post_init(self, options: dict[str, Any] | None) -> None:
        self._options = options or {}

    @field_validator("*", mode="before")
    @classmethod
    def _ignore_case(cls, value: object, info: ValidationInfo) -> object:
        is_import_path = info.field_name in ROLES and re.match("(?!timm:).*:", str(value), re.IGNORECASE)
        keeps_case = is_import_path or info.field_name in ("weights", "class_lists")
        return value.lower() if isinstance(value, str) and not keeps_case else value

    @field_validator(*ROLES)
    @classmethod
    def _known_part(cls, value: str | None, info: ValidationInfo) -> str | None:
        role = str(info.field_name)
        if value is None or value in registry.levels(role) or (role == "backbone" and value.startswith("timm:")):
            return value
        if (path := re.fullmatch(r"(?!timm:)(\w+(?:\.\w+)*?)(?:\.py)?:(\w+)", value)) is None:
            raise ValueError(f"Write {spellings(role)}, or an import path such as my_file:My{role.title()}")
        return ":".join(path.groups())

    @field_validator("sampling", "confusion")
    @classmethod
    def _known_level(cls, value: str, info: ValidationInfo) -> str:
        if value not in registry.levels(str(info.field_name)):
            raise ValueError(f"Write one of {spellings(str(info.field_name))}")
        return value

    @field_validator("test_groups")
    @classmethod
    def _sort_groups(cls, value: str | None) -> str | None:
        return (value and ",".join(sorted({group.strip() for group in re.split("[,;]", value)} - {""}))) or None

    def options(self, role: str) -> dict[str, Any]:
        return {name.partition(".")[2]: value for name, value in self._options.items() if name.startswith(f"{role}.")}

    def applies(self, name: str) -> bool:
        """Whether that setting has any effect on this run."""
        condition = _DECLARATIONS[name].applies
        return condition is None or condition(self)

    # What the chosen parts declare. Reading the needs of a user's own part imports it.

    @property
    def learner_spec(self) -> LearnerSpec:
        return registry.LEARNERS.get(self.learner) or LearnerSpec.of_own_part(self.learner)

    @property
    def pooling_spec(self) -> PoolingSpec:
        if self.learner_spec.needs_maps:
            return registry.NO_POOLING
        name = self.pooling or ("covariance" if self.covariance_pooling else "average")
        return registry.POOLINGS.get(name) or PoolingSpec.of_own_part(name)

    @property
    def localizer_spec(self) -> LocalizerSpec:
        """Only where the run `localizes`."""
        return registry.LOCALIZERS.get(self.localizer) or LocalizerSpec.of_own_part(self.localizer)

    @property
    def backbone_spec(self) -> BackboneSpec:
        if self.timm_name is not None:
            return registry.TIMM
        return registry.BACKBONES.get(self.backbone) or BackboneSpec.of_own_part(self.backbone)

    @property
    def sampler_spec(self) -> SamplerSpec:
        return registry.CONFUSABLE if self.confusable else registry.SAMPLERS[self.sampling]

    @property
    def confusion_spec(self) -> ConfusionSpec:
        """Only where the run is `confusable`."""
        return registry.CONFUSIONS[self.confusion]

    @property
    def classifier(self) -> ClassifierSpec | None:
        """The learner, if it is a plain classifier."""
        spec = registry.LEARNERS.get(self.learner)
        return spec if isinstance(spec, ClassifierSpec) else None

    # What follows from the settings and from those declarations.

    @property
    def timm_name(self) -> str | None:
        return self.backbone.removeprefix("timm:") if self.backbone.startswith("timm:") else None

    @property
    def pretrained_model(self) -> str | None:
        """The model of timm whose published weights the backbone starts from."""
        return self.timm_name if self.pretrained else None

    @property
    def freezes_stem(self) -> bool:
        """Whether the model reads the features of the backbone's stem, in the place of pixels."""
        if self.frozen:
            return True
        return self.backbone_spec.stem is not None and not (self.classifier and self.classifier.trains_stem)

    @property
    def head_layers(self) -> str:
        """Only where the run is `frozen`."""
        return self.head or ("linear" if self.covariance_pooling else "none")

    @property
    def reads_maps(self) -> bool:
        """Whether some part needs more of a frozen encoder's map than its mean."""
        plain_mean = self.pooling is None and not self.covariance_pooling and self.head_layers != "conv"
        return not plain_mean or self.localizes or self.learner_spec.needs_maps

    @property
    def trains(self) -> bool:
        return self.steps != 0

    @property
    def localizes(self) -> bool:
        return self.localizer != NONE

    @property
    def needs_boxes(self) -> bool:
        return self.localizes and self.localizer_spec.needs_boxes

    @property
    def has_oracle(self) -> bool:
        return self.localizes and self.localizer_spec.is_oracle

    @property
    def reads_boxes(self) -> bool:
        return self.needs_boxes or self.has_oracle

    @property
    def episodic(self) -> bool:
        return self.classifier is None

    @property
    def trains_episodes(self) -> bool:
        return self.trains and self.episodic and self.classification_share < 1

    @property
    def classifies_first(self) -> bool:
        """Whether a learner of episodes has its network trained by ordinary classification before any."""
        return self.trains and self.episodic and self.classification_share > 0

    @property
    def classifies(self) -> bool:
        return self.classifies_first or not self.episodic

    @property
    def ordinary_episodes(self) -> bool:
        return self.trains_episodes and not self.confusable

    @property
    def estimates_matrix(self) -> bool:
        return self.confusable and self.confusion_spec.learns == "matrix"

    @property
    def keeps_prototypes(self) -> bool:
        return self.confusable and self.confusion_spec.learns == "prototypes"

    @property
    def pools_tasks(self) -> bool:
        return self.confusable and self.confusable_tasks == "pooled"

    @property
    def follows_validation(self) -> bool:
        """Whether the validation score decides when training stops, or which weights are kept."""
        return self.patience is not None or self.keep == "best"

    @property
    def can_share_training(self) -> bool:
        """Whether the trained weights are the same under every value of the scoring settings."""
        return not (self.follows_validation or self.trains_on_references)

    @property
    def trains_on_references(self) -> bool:
        """Whether the learner never sees the training classes."""
        return self.classifier is not None and self.classifier.trains_on == "references"


_DECLARATIONS = {name: Declaration.of(field) for name, field in Settings.model_fields.items()}


def parse(values: Mapping[str, Any]) -> Settings:
    options = {name: value for name, value in values.items() if "." in name and name.partition(".")[0] in ROLES}
    try:
        s = Settings.model_validate({name: values[name] for name in values if name not in options}, context=options)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        if first["type"] != "extra_forbidden":
            raise InputError(
                f"{name}={first['input']!r} is not allowed. {first['msg'].removeprefix('Value error, ')}."
            ) from None
        close = difflib.get_close_matches(name.lower(), Settings.model_fields, n=1)
        cure = f"Did you mean {close[0]}?" if close else "`python -m learners.train --help` lists the settings."
        raise InputError(f"There is no setting {name!r}. {cure}") from None
    if s.covariance_pooling and s.pooling not in (None, "covariance"):
        raise InputError(
            f"pooling={s.pooling} and covariance_pooling=true contradict each other. "
            "Make pooling the one factor, with covariance among its levels."
        )
    if s.confusable and s.confusion == NONE:
        raise InputError("confusable=true needs a source of distractors, but confusion=none. Change one of them.")
    if s.frozen or s.weights is not None:
        s = s.model_copy(update={"pretrained": True})
    if s.pooling in ("average", "covariance"):  # one spelling, so that equal runs have one id
        return s.model_copy(update={"pooling": None, "covariance_pooling": s.pooling == "covariance"})
    return s


def names_for(purpose: Purpose) -> tuple[str, ...]:
    return tuple(name for name, declared in _DECLARATIONS.items() if declared.purpose is purpose)


def neutral_values() -> dict[str, Any]:
    return {name: declared.neutral for name, declared in _DECLARATIONS.items() if declared.neutral is not NO_NEUTRAL}


def value_types() -> dict[str, type]:
    """The plain type of each setting, which becomes the type of its Parquet column."""

    def plain(annotation: Any) -> type:
        if get_origin(annotation) is Literal:
            return str
        return next((plain(option) for option in get_args(annotation) if option is not NoneType), annotation)

    return {name: plain(field.annotation) for name, field in Settings.model_fields.items()}
