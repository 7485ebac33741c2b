"""The nearest class mean, in the space that R2-D2's ridge regression whitens."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from learners._networks.learners.learner import Classifier, References
from learners._networks.learners.ridge import RidgeRegression, design, is_dual, targets


class WhitenedPrototypes(RidgeRegression):
    """logit = α n̄ (qᵀAμ − μᵀAμ / 2), with A = (XᵀX + λI)⁻¹, μ a class's mean of X, and n̄ the classes' mean size.

    That ranks the classes by the query's Mahalanobis distance to μ. Ridge regression's logit is α n qᵀAμ, for a class
    of n references. So it favours a class with a long mean, and one with many references.
    """

    def fit(self, references: References) -> Classifier:
        x, counts = design(references), references.counts().mT
        x = x if self.training else x.double()
        weights = self._weights(references, x) / counts
        lengths = (references.class_sums(x).mT / counts * weights).sum(1, keepdim=True)
        scale = self.scale * counts.mean(2, keepdim=True)
        weights, offsets = (scale * part.to(references.features.dtype) for part in (weights, lengths / 2))
        return lambda queries: pad(queries, (0, 1), value=1.0) @ weights - offsets

    def fold(self, references: References, count: int) -> Tensor:
        """Without image i, A gains A x xᵀA / (1 − h) for h = xᵀAx, and the sum s of its class loses x."""
        x = design(references)
        y = targets(references, x)
        if is_dual(x):
            identity = torch.eye(x.shape[1], dtype=x.dtype, device=x.device).expand(len(x), -1, -1)
            residual_maker = self.log_ridge.exp() * self._solve(x @ x.mT, identity)
            fitted, slack = y - residual_maker @ y, residual_maker.diagonal(dim1=1, dim2=2)[..., None]
        else:
            solved = self._solve(x.mT @ x, x.mT).mT
            fitted, slack = solved @ references.class_sums(x).mT, 1 - (solved * x).sum(2, keepdim=True)
        lengths = (y * fitted).sum(1, keepdim=True)  # sᵀAs
        y, fitted, slack = y[:, :count], fitted[:, :count], slack[:, :count]
        products = fitted - y * (1 - slack)  # xᵀAs, for the sums without x
        lengths = lengths - y * (fitted + products) + products.square() / slack
        counts = references.counts().mT - y
        return self.scale * counts.mean(2, keepdim=True) * (products / slack - lengths / (2 * counts)) / counts
