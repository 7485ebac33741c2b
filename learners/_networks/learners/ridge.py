"""R2-D2 (Bertinetto et al., 2019): ridge regression onto one-hot labels."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from learners._networks.learners.learner import Classifier, Learner, References


class RidgeRegression(Learner):
    """logits = α [q, 1] W, with W = (XᵀX + λI)⁻¹ XᵀY for X = [features, 1]. α is `scale`; λ is learned too.

    Of the two equal forms, the one with the smaller matrix is solved: the other is rank deficient
    but for λ, and loses accuracy in float32.
    """

    initial_scale = 8.0

    def __init__(self) -> None:
        super().__init__()
        self.log_ridge = nn.Parameter(torch.tensor(0.0))

    def fit(self, references: References) -> Classifier:
        x = design(references)
        if not self.training:  # thousands of references make the system too ill-conditioned for float32
            x = x.double()
        weights = self.scale * self._weights(references, x).to(references.features.dtype)
        return lambda queries: pad(queries, (0, 1), value=1.0) @ weights

    def fold(self, references: References, count: int) -> Tensor:
        """Dual: y_i − (AY)_i / A_ii with A = (XXᵀ + λI)⁻¹. Primal: (x_i W − h_i y_i) / (1 − h_i)."""
        x = design(references)
        y = targets(references, x)
        if is_dual(x):
            first = torch.eye(x.shape[1], count, dtype=x.dtype, device=x.device).expand(len(x), -1, -1)
            rows = self._solve(x @ x.mT, first).mT
            return self.scale * (y[:, :count] - rows @ y / rows.diagonal(dim1=1, dim2=2)[..., None])
        solved = self._solve(x.mT @ x, x[:, :count].mT).mT
        leverage = (solved * x[:, :count]).sum(2, keepdim=True)
        return self.scale * (solved @ references.class_sums(x).mT - leverage * y[:, :count]) / (1 - leverage)

    def _weights(self, references: References, x: Tensor) -> Tensor:
        if is_dual(x):
            return x.mT @ self._solve(x @ x.mT, targets(references, x))
        sums = x.new_zeros(len(x), references.way, x.shape[2]).index_add_(1, references.labels, x)  # with no copy of x
        return self._solve(x.mT @ x, sums.mT)

    def _solve(self, gram: Tensor, right: Tensor) -> Tensor:
        """(gram + λI)⁻¹ right. A failed factorisation gives NaN, since raising would make the host wait for a GPU."""
        identity = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
        factor, failure = torch.linalg.cholesky_ex(gram + self.log_ridge.exp() * identity)
        half = torch.linalg.solve_triangular(factor, right, upper=False)
        solution = torch.linalg.solve_triangular(factor.mT, half, upper=True)
        return solution.masked_fill(failure[:, None, None] > 0, torch.nan)


def design(references: References) -> Tensor:
    return pad(references.features, (0, 1), value=1.0) * references.present[..., None]


def targets(references: References, x: Tensor) -> Tensor:
    return (references.own_class(x.shape[1]) & references.present[..., None]).to(x.dtype)


def is_dual(x: Tensor) -> bool:
    return x.shape[1] <= x.shape[2]
