"""Generalised linear regression on tensors, with a coefficient tensor of low rank."""

from __future__ import annotations

from functools import partial
from math import log
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import accuracy_score, d2_tweedie_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import FIT_ROUNDING, Floats, energy_of
from invariantc.errors import InvariantError, ShapeError, one_of
from invariantc.models.base import RandomState
from invariantc.models.figures.measurements import RegressionFigures
from invariantc.models.measurement.base import LinearMeasurementModel, Units
from invariantc.models.measurement.fallback import Fallback
from invariantc.models.measurement.held_out import Folds
from invariantc.models.measurement.responses import RegressionObjective, inner_products
from invariantc.models.measurement.several_responses import (
    MultiResponseObjective,
    several_inner_products,
)
from invariantc.models.measurement.targets import (
    FOR_CLASSES,
    Targets,
    checked_groups,
    checked_responses,
)
from invariantc.models.real_data import own_errors, sample_weights
from invariantc.models.reports import Columns, component_columns
from invariantc.models.samples import Centred, checked_samples
from invariantc.models.state import Stored, optional
from invariantc.models.validation import Rank, rescaled
from invariantc.runtime.context import Context
from invariantc.solvers.descents.families import FAMILIES, Multinomial
from invariantc.solvers.descents.low_rank import Ranks
from invariantc.solvers.descents.objective import formed
from invariantc.solvers.descents.proximal import FibreNorms, NuclearNorms, Penalty
from invariantc.summaries.tables import Positions


def _is_classifier(model: TensorRegression) -> bool:
    return model.family in FOR_CLASSES


class TensorRegression(RegressionFigures, LinearMeasurementModel):
    """Linear, logistic or Poisson regression of responses on ``intercept_ + ⟨X, coef_⟩``.

    Parameters
    ----------
    rank
        For Tucker, one number for all modes or one for each; for CP, one number; or ``"auto"``.
        Several responses, or more than two classes, are the first mode.
    decomposition
        ``"tucker"`` or ``"cp"``.
    family
        ``"gaussian"``; ``"poisson"`` for counts; or ``"binomial"`` for classes with any labels,
        which is ``"multinomial"`` if there are more than two. Either name will do.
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
    ridge_fallback
        Whether a Tucker fit with ``rank="auto"`` is averaged with ridge regression, or replaced
        by it, where that predicts held-out samples as well or better.
    n_init
        The most starts that fail to improve the fit, the first included.
    max_iter, tol
        Stop when an iteration lowers the loss by less than the part ``tol`` of the misfit.
    random_state
        The seed of the folds and the starts.

    Attributes
    ----------
    coef_ : array
        In the shape of a sample. Several responses, or over two classes, add an axis in front.
    intercept_ : float or array
    factors_, core_, weights_
        ``coef_`` decomposed, as by :class:`Tucker` (``core_``) or :class:`CP` (``weights_``).
    rank_, alpha_
        As given or chosen. ``alpha_`` is that of the fit of low rank, if that has any weight.
    ridge_weight_ : float
        The weight of ridge regression in ``coef_``, from 0 to 1.
    validation_score_ : float
        The part of the deviance of held-out samples that the fits without them explain. With
        ``rank`` and ``alpha`` given and clear components, it is leave-one-out, from leverages.
    classes_ : array
        For classes. Of two, a positive predictor speaks for the second.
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
    _luck = 7  # the 95% point of the largest of six χ²(1), as simulations on noise suggest
    _first_axis = "sample"
    _stored = (
        *LinearMeasurementModel._stored,
        *("coef_", "intercept_", "n_features_in_"),
        *optional("ridge_weight_"),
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
        ridge_fallback: bool = True,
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
        self.ridge_fallback = ridge_fallback
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to samples of any order along axis 0 of ``X``, and a response or a row for each.

        ``groups`` labels the samples that are not independent, such as the trials of one subject.
        The folds that choose the rank and the penalty keep each group together.
        """
        one_of(self.family, "family", dict.fromkeys([*FAMILIES, *FOR_CLASSES]))
        for name in "fit_intercept", "ridge_fallback":
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InvariantError(f"{name} must be True or False; got {value!r}.")
        self._check_options(self.penalty is not None)
        samples = checked_samples(X)
        if (count := len(samples)) < 2:
            raise ShapeError("X has 1 sample along axis 0, but at least 2 are needed.")
        given = checked_responses(y, count, self.family, warn=True)
        # Unlike a norm, neither the rank nor the ridge changes its meaning with a response's unit.
        targets = Targets.of(given, self.family, self.fit_intercept, self.penalty is None)
        responses = targets.values.shape[1:]
        shape = responses + samples.shape[1:]
        penalty, ranks = self._checked_penalty(len(shape)), self._ranks(responses, shape)
        if self.fit_intercept:
            centred = Centred.of(samples)
            samples, mean, x_unit = centred.deviations, centred.mean, centred.unit
        else:
            (samples, x_unit), mean = rescaled(samples, "X"), np.zeros(samples.shape[1:])
        if len(shape) == 1:  # a vector is a matrix with one column
            samples, ranks = samples[..., None], ranks and (1, 1)

        objective = (MultiResponseObjective if responses else RegressionObjective)(
            shape=responses + samples.shape[1:],
            samples=samples,
            targets=targets.values,
            weights=np.full(count, 1 / count),
            family=targets.family,
            context=self._fit_context(),
            floor=FIT_ROUNDING**2 * (energy_of(targets.values) / count or 1.0),
            has_intercept=bool(self.fit_intercept),
        )
        folds, y_unit = Folds(objective, checked_groups(groups, count)), targets.unit
        units = Units(y_unit / x_unit, x_unit * (y_unit if penalty else x_unit), targets.scales)
        fallback = None
        if self.ridge_fallback and self.decomposition == "tucker" and not (ranks or penalty):
            fallback = Fallback(folds, units.given(self.alpha), self.max_iter, self.tol)
        found, diagnostics = self._solve(folds, penalty, units, ranks, fallback)
        self.ridge_weight_ = fallback.weight if fallback else 0.0
        tensor, self.n_features_in_ = formed(found.last.point), mean.size
        self.coef_ = formed(units.evened_out(tensor)).reshape(shape) * units.tensor
        offset = tensor.reshape(*responses, -1) @ mean.ravel()
        intercept = targets.restored(found.last.intercept - offset)
        self.intercept_: Any = intercept if responses else float(intercept)
        self.__dict__.pop("classes_", None)
        if targets.classes is not None:
            self.classes_ = targets.classes
            if not self.alpha_ and found.last.misfit < log(2) / count:
                diagnostics.append(
                    "the classes are separable, so no best fit exists. Use alpha='auto'."
                )
        for diagnostic in diagnostics:
            self._warn(diagnostic)
        return self

    def _ranks(self, responses: tuple[int, ...], shape: tuple[int, ...]) -> Ranks | None:
        """Where a Tucker rank says nothing of the responses, they have what the others allow."""
        if responses and self.solver == "islet":
            raise InvariantError(
                "solver='islet' takes one response or two classes. Use solver='alternating'."
            )
        rank: Any = self.rank.tolist() if isinstance(self.rank, np.ndarray) else self.rank
        if responses and self.decomposition == "tucker":
            if isinstance(rank, Integral) and int(rank) > responses[0]:
                rank = responses + (rank,) * (len(shape) - 1)
            elif isinstance(rank, tuple | list) and len(rank) == len(shape) - 1:
                rank = *responses, *rank
        return self._checked_ranks(rank, shape)

    def _checked_penalty(self, order: int) -> Penalty | None:
        penalties = {
            "entries": FibreNorms(()),
            "fibres": FibreNorms((order - 1,)),
            "nuclear": NuclearNorms(),
        }
        if self.penalty is None:
            return None
        return penalties[one_of(self.penalty, "penalty", penalties)]

    def _sample_shape(self) -> tuple[int, ...]:
        check_is_fitted(self)
        return tuple(self.coef_.shape[np.ndim(self.intercept_) :])

    def _predictor(self, X: ArrayLike) -> Floats:
        shape = self._sample_shape()
        samples = checked_samples(self._new_data(X), shape, type(self).__name__)
        kind = several_inner_products if np.ndim(self.intercept_) else inner_products
        measured = Context().evaluate("predictions", kind(self.coef_.ndim), T=samples, B=self.coef_)
        return np.asarray(measured + self.intercept_)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The expected responses of each sample, or its likeliest class."""
        predictor = self._predictor(X)
        if not _is_classifier(self):
            return FAMILIES[self.family].mean(predictor)
        codes = predictor.argmax(axis=1) if len(self.classes_) > 2 else (predictor > 0).astype(int)
        return np.asarray(self.classes_[codes])

    @available_if(_is_classifier)  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> Floats:
        """The log-odds of the second class; with more classes, the linear predictor of each."""
        return self._predictor(X)

    @available_if(_is_classifier)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """A row for each sample, with the probability of each class.

        If ``y`` had several columns, it has the probability of the second class in each.
        """
        predictor = self._predictor(X)
        if len(self.classes_) > 2:
            return Multinomial().mean(predictor)
        log_odds = np.outer(predictor, [-1, 1]) if predictor.ndim == 1 else predictor
        return FAMILIES["binomial"].mean(log_odds)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R²; the accuracy, for classes; or the part of the deviance explained, for counts.

        It is the mean over several responses. A row of classes is right if all of them are.
        """
        predicted = self.predict(X)
        given = checked_responses(y, len(predicted), self.family, warn=False)
        if given.shape != predicted.shape:
            raise ShapeError(f"y has shape {given.shape}, but the fit predicts {predicted.shape}.")
        weights = sample_weights(sample_weight, len(predicted))
        if _is_classifier(self) and given.ndim == 2:
            return float(np.average((given == predicted).all(axis=1), weights=weights))
        metric = partial(d2_tweedie_score, power=1) if self.family == "poisson" else r2_score
        metric = accuracy_score if _is_classifier(self) else metric
        columns = zip(np.atleast_2d(given.T), np.atleast_2d(predicted.T))
        with own_errors():
            return float(np.mean([metric(*pair, sample_weight=weights) for pair in columns]))

    def _sample_factors(self) -> list[Floats]:
        """Not that of the responses, nor the second of a vector that was fitted as a matrix."""
        check_is_fitted(self)
        return self.factors_[np.ndim(self.intercept_) : self.coef_.ndim]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.positive_only = self.family == "poisson"
        # Counts may have columns too, but scikit-learn's check of that gives negative ones.
        tags.target_tags.multi_output = self.family == "gaussian"
        if _is_classifier(self):
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_label=True)
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _factor_places(self) -> dict[int, int]:
        return dict(enumerate(range(np.ndim(self.intercept_), self.coef_.ndim), 1))

    def _result_columns(self) -> Columns:
        if len(self._sample_shape()) == 1:
            return {1: {"coef": self.coef_.T}}
        return component_columns(self._sample_factors(), first_axis=1)

    def _other_parameters(self) -> list[Positions]:
        stem = "coef" if np.ndim(self.intercept_) else ""
        found = [Positions.of_entries("intercept", self.intercept_, stem=stem)]
        if hasattr(self, "classes_"):
            found.append(
                Positions.of("(classes)", self.classes_, {"value": range(len(self.classes_))})
            )
        if len(self._sample_shape()) == 1:
            return found
        responses = [Positions.of("(responses)", None, {"component": self.factors_[0]})] * bool(
            stem
        )
        coef = self._sample_entries("coef", self.coef_, stem)
        return [*responses, *super()._other_parameters(), coef, *found]

    def _inverse_link(self) -> str | None:
        if _is_classifier(self):
            return "softmax(m)" if len(self.classes_) > 2 else "1 / (1 + exp(-m))"
        return "exp(m)" if self.family == "poisson" else None

    def _summary_rows(self) -> dict[str, Any]:
        weight = getattr(self, "ridge_weight_", None)
        return {**super()._summary_rows(), "weight of ridge": weight or None}
