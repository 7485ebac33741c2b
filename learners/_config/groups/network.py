"""The settings that `_networks` builds a model from."""

from typing import Literal

from pydantic import BaseModel

from learners._config.declaring import data, planning_only, training
from learners._config.registry import spellings


class Network(BaseModel):
    pooling: str | None = training(
        None,
        f"how a feature map becomes a vector: {spellings('pooling')} or FILE:CLASS; "
        "null: as covariance_pooling says, if that is given; else own for a pretrained timm model whose map no part "
        "needs; else average",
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
    masked_covariance: Literal["regions", "paper"] | None = training(
        None,
        "what covariance pooling takes under a localizer: regions (the foreground's covariance beside the "
        "background's) or paper (one covariance, weighted by m (1 − m)); null: regions",
        neutral="paper",
        applies=lambda s: s.localizes and s.covariance_pooling,
    )
    logit_scale: float | None = training(
        None,
        "multiplies the squared distances of pn, and the inner products of r2d2 and mahalanobis; null: chosen to suit "
        "the pooling",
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
