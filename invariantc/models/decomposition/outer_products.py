"""What ``CP`` and ``ODECO`` share: a weighted sum of outer products of unit vectors."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats
from invariantc.errors import InvariantError, ShapeError
from invariantc.models.decomposition.base import Decomposition
from invariantc.models.decomposition.component_fit import ComponentFit, in_standard_form
from invariantc.models.decomposition.reconstruction import reconstructed
from invariantc.models.state import Declarations
from invariantc.models.uniqueness import Uniqueness, checked_factors, kruskal_check
from invariantc.models.validation import checked_tensor
from invariantc.runtime.context import Context
from invariantc.solvers.descents.low_rank import CPForm
from invariantc.solvers.outer_products import unit_columns
from invariantc.summaries.tables import Table


class OuterProducts(Decomposition[ComponentFit]):
    """A decomposition into ``weights_`` and the unit columns of ``factors_``."""

    weights_: Floats
    rank_: int
    _stored: Declarations = "factors_", "rank_", "weights_"

    def _set_attributes(self, fit: ComponentFit) -> list[str]:
        self.factors_, self.rank_ = fit.factors, fit.rank
        self.weights_, present = fit.weights * fit.problem.unit, np.count_nonzero(fit.weights)
        if present == self.rank_:
            return []
        return [
            f"the fit has only rank {present}, so the other columns of rank {self.rank_} are "
            "arbitrary, and their weights are zero. Lower the rank."
        ]

    def _with_scores(self, scores: Floats, context: Context) -> CPForm:
        return CPForm([scores, *(f * (self.weights_ != 0) for f in self.factors_[1:])], context)

    def _fitted_scores(self) -> Floats:
        return self.factors_[0] * self.weights_

    def _component_columns(self) -> dict[str, Any]:
        shares = self._outer_product_columns([self._fitted_scores(), *self.factors_[1:]])
        is_additive = getattr(self, "loss", None) != "bernoulli"  # else they add before a link
        return {"weight": self.weights_, **(shares if is_additive else {})}

    def _summary_tables(self) -> list[Table]:
        errors = self._by_mode("angle errors", dict(enumerate(getattr(self, "angle_errors_", []))))
        return [*super()._summary_tables(), *errors, *self._peak_tables(self.factors_)]

    def reconstruct(self, out: Any = None) -> Floats:
        """The fitted tensor: a new array, or else ``out``. See :meth:`Tucker.reconstruct`."""
        check_is_fitted(self)
        form = self._with_scores(self._fitted_scores(), Context())
        return reconstructed(form, out, self._limit(), self._expected)

    def uniqueness(self, tol: float = 1e-6) -> Uniqueness:
        """Kruskal's check of the fitted components. See :func:`kruskal_check`."""
        check_is_fitted(self)
        return kruskal_check([self.factors_[0] * (self.weights_ != 0), *self.factors_[1:]], tol)

    def to_tensorly(self) -> tuple[Floats, list[Floats]]:
        """Copies of the weights and the factors, as the pair that TensorLy's functions take."""
        check_is_fitted(self)
        return self.weights_.copy(), [factor.copy() for factor in self.factors_]

    @classmethod
    def from_tensorly(cls, decomposition: Any) -> Self:
        """A fitted model of the tensor that ``(weights, factors)`` stands for, without errors."""
        try:
            given, matrices = decomposition
            factors = checked_factors(matrices)
        except (TypeError, ValueError) as error:
            raise InvariantError(
                f"give a pair of weights and a list of factors: {error}"
            ) from error
        rank = factors[0].shape[1]
        weights = np.ones(rank) if given is None else checked_tensor(given, "the weights", 1)
        if weights.shape != (rank,):
            raise ShapeError(f"{rank} components need {rank} weights; got shape {weights.shape}.")
        weights = weights * np.prod([np.hypot.reduce(each, initial=0) for each in factors], axis=0)
        units = [unit_columns(each, np.eye(len(each), 1)) for each in factors]
        model = cls(rank)
        model.weights_, model.factors_ = in_standard_form(weights, units)
        model.rank_, model.programs_, model.n_features_in_ = (
            rank,
            Context().programs,
            len(factors[1]),
        )
        return model
