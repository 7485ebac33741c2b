"""A new learner, set against the four built in: python -m orchestrator.sweep --space examples/nearest.yaml"""

import torch

from learners.parts import Classifier, Learner, References


class SoftNearest(Learner):
    """A class's logit is a soft maximum of minus the squared distances to its references.

    A low temperature makes it the nearest neighbour, and a high one the mean distance.
    """

    def __init__(self, temperature: float = 1.0) -> None:  # the setting learner.temperature
        super().__init__()
        self.temperature = temperature

    def fit(self, references: References) -> Classifier:
        x = references.features  # [tasks, references, features]
        members = torch.nn.functional.one_hot(references.labels, references.way) * references.present[..., None]
        sizes = members.sum(1)  # [tasks, way]
        # Each class's references, padded to the largest class: [tasks, way, most]
        real, slots = members.mT.topk(int(sizes.max()))

        def classify(queries: torch.Tensor) -> torch.Tensor:
            closeness = 2 * x @ queries.mT - x.square().sum(2, keepdim=True) - queries.square().sum(2)[:, None]
            by_class = closeness[torch.arange(len(x))[:, None, None], slots]  # [tasks, way, most, queries]
            soft = (by_class / self.temperature + real[..., None].log()).logsumexp(2) - sizes[..., None].log()
            return self.scale * self.temperature * soft.mT

        return classify
