"""The five choices that the papers' ablations cross."""

from pydantic import BaseModel

from learners._config.declaring import training
from learners._config.registry import NONE, spellings


class Factors(BaseModel):
    learner: str = training("pn", f"how queries are classified: {spellings('learner')} or FILE:CLASS")
    batch_folding: bool = training(False, "in training, classify every image of an episode against all the others")
    localizer: str = training(
        NONE, f"how the object is told from its background: {spellings('localizer')} or FILE:CLASS"
    )
    covariance_pooling: bool = training(
        False,
        "true: describe an image by the mean product of each pair of channels; false: by each channel's mean",
    )
    confusable: bool = training(False, "train on classes that the model confuses with each other (Confusable Learning)")
