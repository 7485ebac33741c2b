"""Matching networks (Vinyals et al., 2016), without full context embeddings."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from learners._classifiers.learner import Classifier, Learner, References


class MatchingNetwork(Learner):
    """logit_c = log of the mean, over the references x of class c, of exp(scale · cos(q, x))"""

    initial_scale = 8.0

    def fit(self, references: References) -> Classifier:
        directions = normalize(references.features, dim=2)
        log_counts = references.counts().log()

        def classify(queries: Tensor) -> Tensor:
            similarities = directions @ (self.scale * normalize(queries, dim=2)).mT
            return (_class_logsumexp(similarities, ~references.present[..., None], references) - log_counts).mT

        return classify

    def fold(self, references: References, count: int) -> Tensor:
        directions = normalize(references.features, dim=2)
        similarities = directions @ (self.scale * directions[:, :count]).mT
        itself = torch.eye(directions.shape[1], count, dtype=torch.bool, device=directions.device)
        sums = _class_logsumexp(similarities, itself | ~references.present[..., None], references)
        return sums.mT - (references.counts().mT - references.own_class(count).long()).log()


def _class_logsumexp(similarities: Tensor, hidden: Tensor, references: References) -> Tensor:
    """[T, R, Q] to [T, way, Q]. Each class is shifted by its own maximum, so that none underflows."""
    similarities = similarities.masked_fill(hidden, -torch.inf)
    tasks, _, queries = similarities.shape
    labels = references.labels[None, :, None].expand_as(similarities)
    peaks = similarities.new_full((tasks, references.way, queries), -torch.inf)
    peaks.scatter_reduce_(1, labels, similarities.detach(), "amax")
    shifted = (similarities - peaks.index_select(1, references.labels)).exp()
    return torch.zeros_like(peaks).index_add(1, references.labels, shifted).log() + peaks
