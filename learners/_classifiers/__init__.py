"""The learners: references and query vectors to logits."""

from learners._classifiers.learner import Learner
from learners._classifiers.matching import MatchingNetwork
from learners._classifiers.prototype_matching import PrototypeMatchingNetwork
from learners._classifiers.prototypical import PrototypicalNetwork
from learners._classifiers.ridge import RidgeRegression

LEARNERS: dict[str, type[Learner]] = {
    "pn": PrototypicalNetwork,
    "mn": MatchingNetwork,
    "pmn": PrototypeMatchingNetwork,
    "r2d2": RidgeRegression,
}
