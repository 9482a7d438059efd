"""Generalised linear regression on tensors, with a coefficient tensor of low rank."""

from __future__ import annotations

from functools import partial
from math import log
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import accuracy_score, d2_tweedie_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from invariantc.arrays import FIT_ROUNDING, Floats, energy_of
from invariantc.errors import DataError, InvariantError, ShapeError, one_of
from invariantc.models.base import RandomState
from invariantc.models.measurement.base import LinearMeasurementModel, Units
from invariantc.models.measurement.responses import RegressionObjective, inner_products
from invariantc.models.named_data import plain_responses
from invariantc.models.real_data import own_errors, regular_array, sample_weights
from invariantc.models.reports import Columns, component_columns
from invariantc.models.samples import Centred, checked_samples
from invariantc.models.state import Stored
from invariantc.models.validation import Rank, checked_tensor, rescaled
from invariantc.runtime.context import Context
from invariantc.solvers.descents.families import FAMILIES
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.proximal import FibreNorms, NuclearNorms, Penalty

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure


def _is_binomial(model: TensorRegression) -> bool:
    return model.family == "binomial"


class TensorRegression(LinearMeasurementModel):
    """Linear, logistic or Poisson regression of a response on ``intercept_ + ⟨X, coef_⟩``.

    Parameters
    ----------
    rank
        For Tucker, one number for all modes or one for each; for CP, one number; or ``"auto"``.
    decomposition
        ``"tucker"`` or ``"cp"``.
    family
        ``"gaussian"``, ``"binomial"`` for two classes with any labels, or ``"poisson"`` for counts.
    solver
        ``"alternating"`` minimisation; ``"projected"``, ``"factored"`` or ``"riemannian"``
        gradient descent; or importance sketching, ``"islet"``. The last two need Tucker.
    penalty
        A convex penalty in place of a rank: the sum of the sizes of the ``"entries"``, of the
        lengths of the ``"fibres"`` along the last axis, or of the unfoldings' ``"nuclear"`` norms.
    alpha
        The fit minimises half the mean deviance plus ``alpha`` times the penalty, which for a
        rank is half the sum of squares of ``coef_``. ``"auto"`` chooses on held-out samples.
    fit_intercept
        The intercept is never penalised.
    n_init
        The most starts that fail to improve the fit, the first included.
    max_iter, tol
        Stop when an iteration lowers the loss by less than the part ``tol`` of the misfit.
    random_state
        The seed of the folds and the starts.

    Attributes
    ----------
    coef_ : array
        In the shape of a sample.
    intercept_ : float
    factors_, core_, weights_
        ``coef_`` decomposed, as by :class:`Tucker` (``core_``) or :class:`CP` (``weights_``).
    rank_, alpha_
        As given or chosen.
    validation_score_ : float
        The part of the deviance of held-out samples that the fits without them explain.
    classes_ : array
        For ``family="binomial"``. A positive predictor speaks for the second.
    n_iter_, converged_
        The iterations that were done, and whether the fit settled within ``max_iter``.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((60, 4, 5, 6))
    >>> model = TensorRegression(rank=1).fit(X, 7 + X[:, 0, :, 1].sum(axis=1))
    >>> round(model.intercept_, 6), model.coef_[0, :, 1].round(6)
    (7.0, array([1., 1., 1., 1., 1.]))
    """

    _targets = "responses"
    _first_axis = "sample"
    _stored = (
        *LinearMeasurementModel._stored,
        *("coef_", "intercept_", "n_features_in_"),
        Stored("classes_", is_labels=True, if_absent="omit"),
    )

    def __init__(
        self,
        rank: Rank = "auto",
        decomposition: str = "tucker",
        family: str = "gaussian",
        *,
        solver: str = "alternating",
        penalty: str | None = None,
        alpha: float | str = "auto",
        fit_intercept: bool = True,
        n_init: int = 4,
        max_iter: int = 1000,
        tol: float = 1e-6,
        random_state: RandomState = None,
    ) -> None:
        self.rank = rank
        self.decomposition = decomposition
        self.family = family
        self.solver = solver
        self.penalty = penalty
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to samples of any order along axis 0 of ``X``, and a response for each."""
        family = FAMILIES[one_of(self.family, "family", FAMILIES)]
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InvariantError(
                f"fit_intercept must be True or False; got {self.fit_intercept!r}."
            )
        self._check_options(self.penalty is not None)
        samples = checked_samples(X)
        count, shape = len(samples), samples.shape[1:]
        penalty, ranks = self._checked_penalty(len(shape)), self._checked_ranks(shape)
        if count < 2:
            raise ShapeError("X has 1 sample along axis 0, but at least 2 are needed.")
        targets, y_unit = self._checked_targets(y, count), 1.0
        if self.fit_intercept:
            centred = Centred.of(samples)
            samples, mean, x_unit = centred.deviations, centred.mean, centred.unit
        else:
            (samples, x_unit), mean = rescaled(samples, "X"), np.zeros(shape)
        if family.is_quadratic and targets.any():
            targets, y_unit = rescaled(targets, "y")
        shift = float(np.median(targets)) if family.is_quadratic and self.fit_intercept else 0.0
        spread = energy_of(targets - shift) / count or 1.0
        if len(shape) == 1:  # a vector is a matrix with one column
            samples, ranks = samples[..., None], ranks and (1, 1)

        objective = RegressionObjective(
            shape=samples.shape[1:],
            samples=samples,
            targets=targets - shift,
            weights=np.full(count, 1 / count),
            family=family,
            context=self._fit_context(),
            floor=FIT_ROUNDING**2 * spread,
            has_intercept=bool(self.fit_intercept),
        )
        units = Units(y_unit / x_unit, x_unit * (y_unit if penalty else x_unit))
        found, diagnostics = self._solve(objective, penalty, units, ranks)
        point = found.last.point
        coefficients = (point.form() if isinstance(point, LowRank) else point).reshape(shape)
        self.coef_, self.n_features_in_ = coefficients * units.tensor, coefficients.size
        self.intercept_ = float(found.last.intercept + shift - np.vdot(mean, coefficients)) * y_unit
        if _is_binomial(self) and not self.alpha_ and found.last.misfit < log(2) / count:
            diagnostics.append(
                "the classes are separable, so no best fit exists. Use alpha='auto'."
            )
        for diagnostic in diagnostics:
            self._warn(diagnostic)
        return self

    def _checked_penalty(self, order: int) -> Penalty | None:
        penalties = {
            "entries": FibreNorms(()),
            "fibres": FibreNorms((order - 1,)),
            "nuclear": NuclearNorms(),
        }
        if self.penalty is None:
            return None
        return penalties[one_of(self.penalty, "penalty", penalties)]

    def _checked_responses(self, y: ArrayLike | None, count: int, warn: bool) -> NDArray[Any]:
        """A number or a class for each sample. ``warn`` is scikit-learn's, about a column."""
        if y is None:
            raise DataError("TensorRegression requires y to be passed, but the target y is None.")
        if np.ma.is_masked(y := plain_responses(y)):
            raise DataError("y has masked responses. Leave those samples out.")
        given = regular_array(y, "y")
        try:
            given = column_or_1d(given, warn=warn)
            if given.dtype.kind == "O" and not _is_binomial(self):
                given = given.astype(float)
        except (TypeError, ValueError) as error:
            raise DataError(f"give one response for each sample: {error}") from error
        if len(given) != count:
            raise ShapeError(f"X has {count} samples along axis 0, but y has {len(given)}.")
        if given.dtype.kind == "O" and not any(isinstance(each, str) for each in given):
            given = np.array(given.tolist())
        if (unusable := ~np.isfinite(given) if given.dtype.kind == "f" else given != given).any():
            raise DataError(f"y is NaN or infinite for sample {unusable.argmax()}. Leave it out.")
        if given.dtype.kind == "O" and not all(isinstance(each, str) for each in given):
            kinds = " and ".join(sorted({type(each).__name__ for each in given}))
            raise DataError(f"Unknown label type: y holds {kinds}. Classes are text or numbers.")
        return np.asarray(given)

    def _checked_targets(self, y: ArrayLike | None, count: int) -> Floats:
        given = self._checked_responses(y, count, warn=True)
        if _is_binomial(self):
            return self._encoded(given)
        targets = checked_tensor(given, "y", 1)
        if self.family == "poisson" and (targets.min() < 0 or not targets.any()):
            raise DataError("family='poisson' needs counts: none below zero, and not all zero.")
        return targets

    def _encoded(self, labels: NDArray[Any]) -> Floats:
        try:
            kind = type_of_target(labels, "y", raise_unknown=True)
        except (TypeError, ValueError) as error:
            raise DataError(f"y does not hold class labels: {error}") from error
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if kind != "binary":
            raise DataError(
                f"Only binary classification is supported. y is {kind}: for more classes use "
                "OneVsRestClassifier, and for numbers family='gaussian'."
            )
        if len(self.classes_) < 2:
            raise DataError("y has only 1 class, but family='binomial' needs two.")
        return codes.astype(np.float64)

    def _predictor(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        samples = checked_samples(self._new_data(X), self.coef_.shape, type(self).__name__)
        products = inner_products(self.coef_.ndim)
        predictor: Floats = Context().evaluate("predictions", products, T=samples, B=self.coef_)
        return predictor + self.intercept_

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The expected response of each sample; for ``family="binomial"``, the likelier class."""
        predictor = self._predictor(X)
        if _is_binomial(self):
            return np.asarray(self.classes_[(predictor > 0).astype(int)])
        return FAMILIES[self.family].mean(predictor)

    @available_if(_is_binomial)  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> Floats:
        """The log-odds of the second class."""
        return self._predictor(X)

    @available_if(_is_binomial)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """A row for each sample, with the probability of each class."""
        return FAMILIES["binomial"].mean(np.outer(self._predictor(X), [-1, 1]))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R²; the accuracy, for two classes; or the part of the deviance explained, for counts."""
        predicted = self.predict(X)
        given = self._checked_responses(y, len(predicted), warn=False)
        weights = sample_weights(sample_weight, len(predicted))
        metric = partial(d2_tweedie_score, power=1) if self.family == "poisson" else r2_score
        metric = accuracy_score if _is_binomial(self) else metric
        with own_errors():
            return float(metric(given, predicted, sample_weight=weights))

    def plot(self) -> Figure:
        """A matplotlib figure of the coefficients' factors, with a panel for each mode."""
        check_is_fitted(self)
        return self._figure(self.factors_[: self.coef_.ndim])  # a vector was fitted as a matrix

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.positive_only = self.family == "poisson"
        if _is_binomial(self):
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=False)
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _result_columns(self, X: Any) -> Columns:
        if self.coef_.ndim == 1:
            return {1: {"coef": self.coef_}}
        return component_columns(self.factors_, first_axis=1)
