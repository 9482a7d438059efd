"""What the models of time series share: their checks, gaps, forecasts and score."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, energy_of
from invariantc.errors import DataError, InvariantError, ShapeError, number_between, whole_number
from invariantc.models.base import ContractionEstimator
from invariantc.models.frames import labels_along
from invariantc.models.named_data import check_time_order, with_nan
from invariantc.models.samples import Centred, weighted
from invariantc.models.series import gaps
from invariantc.models.series.combination import (
    ENTRIES,
    Combination,
    Fold,
    Members,
    Name,
    Part,
    rolling_folds,
    stacking_weights,
)
from invariantc.models.series.forecasts import Forecast, next_times
from invariantc.models.series.innovations import Innovations, carry
from invariantc.models.series.recursions import FromRest
from invariantc.models.series.timeline import Timed, evenly_spaced, grid_places
from invariantc.models.series.univariate import EntryAutoregressions, baselines
from invariantc.models.state import Declarations, Stored
from invariantc.runtime.context import Context
from invariantc.summaries.tables import Table

_REFILLS = 2  # of the gaps, each by a fit to the last filling; a third changes little
_SPARE_STEPS = 2  # that a fit needs beyond its lags

Structure = tuple[Mapping[str, Part], FromRest]
"""The parts into which a model splits a series, and its own recursion."""


@dataclass(frozen=True)
class Training:
    """A centred series, of which the entries that were not ``seen`` have been filled.

    ``listed`` picks the steps that the user's data have.
    """

    data: Centred
    seen: np.ndarray
    listed: np.ndarray | slice
    lags: int
    context: Context

    def folds(self) -> list[Fold]:
        """Those of rolling validation. The shortest series has none."""
        return rolling_folds(self.data.deviations, self.seen, self.lags + _SPARE_STEPS)

    def fold_context(self) -> Context:
        """One for the fits in the folds, whose programs ``explain()`` is not to show."""
        return Context(None, self.context.random)


class SeriesModel(ContractionEstimator, ABC):
    """A model in which the next state of a series is a linear function of the last few.

    A state is a step less the mean, in the unit of the fit, or else that step's factors. Forecasts
    combine that recursion with autoregressions of single entries.
    """

    lags: int
    combine: bool
    _first_axis = "time"
    _stored: Declarations = (
        *("mean_", "relative_error_", "n_iter_", "n_features_in_", "_unit"),
        Stored("_latest", alias="latest_states"),
    )
    _own: Name
    """The name of its own recursion among the members of the combination."""
    _forecasting: Mapping[str, Any] = {}
    """The combination, its errors and the series' end, as plain values. A file may lack it."""

    @abstractmethod
    def _fit_filled(self, training: Training) -> str | None:
        """Fit the model and its forecasts. Returns the reason why the fit may be bad, if any."""

    @abstractmethod
    def _structure(self) -> Structure:
        """That of the fit."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to equally spaced steps along axis 0, which may have gaps. ``y`` is ignored."""
        context = self._fit_context()
        if self.combine not in (True, False):
            raise InvariantError(f"combine must be True or False; got {self.combine!r}.")
        series, listed = evenly_spaced(X)
        lags = whole_number(self.lags, "lags", 1, InvariantError)
        if len(series) < lags + _SPARE_STEPS:
            raise ShapeError(
                f"X has {len(series)} sample(s) along axis 0, which is time, but lags={lags} needs "
                f"a series of at least {lags + _SPARE_STEPS} steps. Use fewer lags or a longer one."
            )
        seen = ~np.isnan(series)
        whole = series if seen.all() else gaps.roughly_filled(series)
        diagnostic = self._fit_filled(Training(Centred.of(whole), seen, listed, lags, context))
        if not seen.all():
            for _ in range(_REFILLS):
                guesses = self._filter().filled(self._centred(series)[0])
                data = Centred.of(np.where(seen, series, self._restored(guesses)))
                diagnostic = self._fit_filled(Training(data, seen, listed, lags, context))
            recent = self._filled(self._centred(series)[0])[-len(self._forecasting["recent"]) :]
            self._forecasting = {**self._forecasting, "recent": recent.copy()}
        self.programs_ = context.programs
        if diagnostic:
            self._warn(diagnostic)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _usable(self, X: Any) -> Any:
        steps, places = super()._usable(with_nan(X)), grid_places(labels_along(X, 0))
        return steps if places is None else Timed(steps, places)

    def _check_samples(self, X: Any, y: Any, weights: Any = None) -> None:
        check_time_order(X, type(self).__name__)
        super()._check_samples(X, y, weights)

    def _remember(self, data: Centred, states: Floats, memory: int) -> None:
        self.mean_, self.n_features_in_ = data.mean * data.unit, data.mean.size
        self._unit, self._latest = data.unit, states[-memory:].copy()

    def _fit_forecasts(self, training: Training, refits: Sequence[Structure] | None) -> None:
        """Weigh the members, given the model's fit in each fold, or ``None`` to leave it out."""
        series, seen = training.data.deviations, training.seen
        fitted: dict[str, dict[str, EntryAutoregressions]] = {}
        if self.combine and (folds := training.folds()):
            parts = {ENTRIES: Part()} if refits is None else self._structure()[0]
            fitted = {key: baselines(part.taken(series)) for key, part in parts.items()}
            fits = []
            for number, fold in enumerate(folds):
                own_parts, own = (parts, None) if refits is None else refits[number]
                earlier = fold.training()
                found = {k: baselines(own_parts[k].taken(earlier), fitted[k]) for k in parts}
                fits.append(self._members(own_parts, own, found))
            weights, distant = stacking_weights(folds, fits)
            first = folds[0].start
            errors = np.concatenate(
                [
                    np.sum([w * fold.errors(*members[name]) for name, w in weights.items()], 0)
                    for fold, members in zip(folds, fits)
                ]
            )
        else:
            weights = distant = {self._own: 1.0}
            first = len(self._latest)
            parts, own = self._structure()
            alone = Combination(self._members(parts, own, {}), weights, distant)
            errors = ((series - alone.one_step_forecasts(series)) * seen)[first:]
        used = {name: fitted[name[0]][name[1]] for name in weights | distant if name != self._own}
        memory = max([len(self._latest), *(each.memory for each in used.values())])
        self.weights_ = {": ".join(name): weight for name, weight in weights.items()}
        self._forecasting = {
            "weights": [list(each.items()) for each in (weights, distant)],
            "baselines": [(name, asdict(each)) for name, each in used.items()],
            "innovations": asdict(Innovations.of(errors, seen[first:], series)),
            "persistence": gaps.persistence(np.where(seen, series, np.nan)),
            "recent": series[-memory:].copy(),
            "trailing gaps": gaps.trailing_gaps(seen),
            "length": len(series),
        }

    def _members(
        self,
        parts: Mapping[str, Part],
        own: FromRest | None,
        fitted: Mapping[str, Mapping[str, EntryAutoregressions]],
    ) -> Members:
        members: Members = {
            (key, method): (recursion, parts[key])
            for key, recursions in fitted.items()
            for method, recursion in recursions.items()
        }
        return {**members, self._own: (own, parts[self._own[0]])} if own else members

    def _forecaster(self) -> Combination:
        fitted: dict[str, dict[str, EntryAutoregressions]] = {}
        for (key, method), fields in self._forecasting.get("baselines", []):
            fitted.setdefault(key, {})[method] = EntryAutoregressions(**fields)
        weights, distant = map(dict, self._forecasting.get("weights", [[(self._own, 1.0)]] * 2))
        return Combination(self._members(*self._structure(), fitted), weights, distant)

    def _innovations(self) -> Innovations | None:
        return Innovations(**self._forecasting["innovations"]) if self._forecasting else None

    def _centred(self, X: ArrayLike) -> tuple[Floats, np.ndarray | slice]:
        """The deviations in the unit of the fit, with NaN for gaps, and the places of X's steps."""
        check_is_fitted(self)
        series, listed = evenly_spaced(X, self.mean_.shape, type(self).__name__)
        return (series - self.mean_) / self._unit, listed

    def _filter(self, looks_back: bool | np.bool_ = False) -> gaps.GapFilter:
        """With ``looks_back``, it corrects a gap when that ends."""
        forecaster, persistence = self._forecaster(), self._forecasting.get("persistence", 0.0)
        carried = carry(forecaster, self.mean_.shape) if looks_back else 0.0
        return gaps.GapFilter(forecaster, self._innovations(), persistence, carried)

    def _filled(self, deviations: Floats) -> Floats:
        return self._filter(np.isnan(deviations).any()).filled(deviations)

    def _expected(self, deviations: Floats) -> Floats:
        return self._filter(np.isnan(deviations).any()).one_step_forecasts(deviations)

    def _restored(self, deviations: Floats) -> Floats:
        series: Floats = deviations * self._unit + self.mean_
        return series

    def _history(self, history: ArrayLike | None) -> tuple[Floats, np.ndarray | int]:
        """Its filled deviations, and for how many steps each entry has not been seen."""
        check_is_fitted(self)
        if history is not None:
            past = self._centred(self._new_data(history))[0]
            return self._filled(past), gaps.trailing_gaps(~np.isnan(past))
        if self._forecasting:
            return self._forecasting["recent"], self._forecasting["trailing gaps"]
        return self._structure()[0][self._own[0]].restored(self._latest), 0

    def _continued(self, past: Floats, steps: int) -> Floats:
        forecaster, count = self._forecaster(), whole_number(steps, "steps", 1, InvariantError)
        return self._restored(forecaster.continued(past[-forecaster.memory :, None], count)[:, 0])

    def forecast(self, steps: int = 1, history: ArrayLike | None = None) -> Floats:
        """The next ``steps`` steps, along axis 0, after ``history`` or else the training series."""
        return self._continued(self._history(history)[0], steps)

    def forecast_intervals(
        self, steps: int = 1, history: ArrayLike | None = None, level: float = 0.95
    ) -> tuple[Floats, Floats]:
        """Lower and upper bounds, shaped like :meth:`forecast`, that each hold with that chance.

        The errors of rolling validation are carried forward by the impulse responses of the
        forecast. An entry whose last steps are gaps is that much further ahead.
        """
        number_between(level, "level", 0, 1)
        past, unseen = self._history(history)
        centre = self._continued(past, steps)
        if not (errors := self._innovations()):
            raise InvariantError("this model was saved without its forecast errors. Fit it again.")
        horizons = np.add.outer(np.arange(steps), unseen)
        variances = errors.variances(
            self._forecaster(), self.mean_.shape, horizons.max() + 1, self._forecasting["length"]
        )
        quantiles = stdtrit(errors.counts, (1 + level) / 2).reshape(self.mean_.shape)
        reach = quantiles * np.sqrt(np.take_along_axis(variances, horizons, 0)) * self._unit
        return centre - reach, centre + reach

    def get_forecast(
        self, steps: int = 1, history: ArrayLike | None = None, level: float = 0.95
    ) -> Forecast:
        """The forecast and its intervals with their times and labels, for a summary or a table."""
        number_between(level, "level", 0, 1)
        mean = self.forecast(steps, history)
        bounds = self.forecast_intervals(steps, history, level) if self._forecasting else [None] * 2
        names, labels = zip(*map(self._axis_labels, range(mean.ndim)))
        known = labels[0] if history is None else self._sample_axis(history)[1]
        axes = tuple(zip(names, [next_times(known, steps), *labels[1:]]))
        return Forecast(mean, bounds[0], bounds[1], level, type(self).__name__, axes)

    def _summary_tables(self) -> list[Table]:
        weights = getattr(self, "weights_", {})
        members = {"forecast from": weights.keys(), "weight": weights.values()}
        return [*super()._summary_tables(), *[Table("forecast weights", members)] * bool(weights)]

    def impute(self, X: ArrayLike) -> Floats:
        """``X`` with each gap filled from the steps around it and from the rest of its own."""
        deviations, listed = self._centred(X)
        guesses = self._restored(self._filled(deviations))
        return np.where(np.isnan(deviations), guesses, evenly_spaced(X)[0])[listed]

    def predict(self, X: ArrayLike) -> Floats:
        """Each step of ``X`` as forecast from those before it. The first is ``mean_``."""
        deviations, listed = self._centred(X)
        return self._restored(self._expected(deviations)[listed])

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The part of the squared distance from ``mean_`` that :meth:`predict` removes.

        Gaps do not count.
        """
        deviations, listed = self._centred(X)
        if np.isnan(deviations).all():
            raise DataError("every entry of X is missing (NaN or masked), so it has no score.")
        both = (deviations - self._expected(deviations))[listed], deviations[listed]
        loss, total = (energy_of(weighted(np.nan_to_num(each), sample_weight)) for each in both)
        return 1 - loss / (total or 1)
