"""Which samples a model fits badly, and which ones decide it."""

from __future__ import annotations

import warnings
from contextlib import suppress
from math import ceil, sqrt
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import FIT_ROUNDING, Floats, as_tensor, is_sparse, modes_of
from invariantc.arrays.views import selected
from invariantc.errors import InvariantError
from invariantc.models.frames import labels_along
from invariantc.models.real_data import real_array
from invariantc.runtime.context import Context

if TYPE_CHECKING:
    import pandas as pd

Flags = NDArray[np.bool_]

_FALSE_FLAG = 0.025  # the chance of any among samples whose residuals are all alike
_TRUSTED = 0.75  # of the samples, as is usual for least trimmed squares
_FEWEST_SAMPLES = 8  # whose median and spread say what is usual
_CONCENTRATION_STEPS = 3  # from each start; Rousseeuw and Van Driessen find that two mostly decide
_FAR_WORSE = 3  # times the mean squared error of the fit, beyond chance


class InfluenceMixin:
    """For an estimator that gives each sample along axis 0 coordinates, and leaves a residual."""

    def _scores_and_errors(self, X: Any) -> tuple[Floats, Floats, Floats]:
        """Each sample's coordinates, its residual's sum of squares, and its observed entries."""
        raise NotImplementedError

    def _score_products(self) -> Floats:
        """The Gram matrix of the coordinates of the fit's own samples."""
        raise NotImplementedError

    def _mean_square_error(self) -> float:
        """Of the fit."""
        raise NotImplementedError

    def _for_samples(self) -> Self | None:
        """An unfitted model of the same rank, if other samples can have one."""
        raise NotImplementedError

    def influence(self, X: Any) -> pd.DataFrame:
        """A row for each sample of ``X``, with its ``residual``, ``leverage`` and ``outlier`` flag.

        The residual is a sum of squares. The leverages of the fit's own samples lie between 0 and
        1, and add up to the number of coordinates.

        Outliers bend a fit towards themselves, and so hide. The flag therefore comes from a new fit
        to the three quarters of ``X`` that agree best (least trimmed squares). A sample that this
        model fits three times worse than its own is flagged too.
        """
        import pandas as pd

        check_is_fitted(self)
        given = self._unstacked(X, None)  # type: ignore[attr-defined]
        data = self._new_data(given)  # type: ignore[attr-defined]
        scores, errors, counts = self._scores_and_errors(data)
        leverages = _leverages(scores, self._score_products())
        floor = FIT_ROUNDING * float(np.median(np.square(scores).sum(axis=1) + errors))
        usual = self._mean_square_error() * chdtri(counts, _FALSE_FLAG / len(counts))
        flags = errors > _FAR_WORSE * usual + floor
        if len(scores) >= _FEWEST_SAMPLES:
            flags |= self._unmasked(data, scores, errors, counts, floor)
        labels, name = (
            labels_along(given, 0),
            next((mode.name for mode in modes_of(given)), "sample"),
        )
        index = pd.Index(np.arange(len(scores)) if labels is None else labels, name=name)
        return pd.DataFrame({"residual": errors, "leverage": leverages, "outlier": flags}, index)

    def _unmasked(
        self, data: Any, scores: Floats, errors: Floats, counts: Floats, floor: float
    ) -> Flags:
        """By concentration steps from the best fitted samples, and from the least extreme ones."""
        kept, known = ceil(_TRUSTED * len(scores)), dict[bytes, tuple[Floats, Floats]]()

        def refitted(rows: NDArray[np.intp]) -> tuple[Floats, Floats]:
            """The coordinates and mean squared errors of all samples, in a fit to some."""
            if (key := (rows := np.sort(rows)).tobytes()) not in known:
                known[key] = scores, errors / counts
                # Too few samples or entries may be left for a fit. This model then stands.
                with warnings.catch_warnings(), suppress(InvariantError):
                    warnings.simplefilter("ignore", ConvergenceWarning)
                    if twin := self._for_samples():
                        twin.fit(some_samples(data, rows))  # type: ignore[attr-defined]
                        own, sums, _ = twin._scores_and_errors(data)
                        known[key] = own, sums / counts
            return known[key]

        def concentrated(order: Floats) -> tuple[Floats, Floats]:
            for _ in range(_CONCENTRATION_STEPS):
                own, order = refitted(np.argsort(order)[:kept])
            return own, order

        extremity = np.maximum(_outlyingness(scores), _standardised(np.cbrt(errors / counts), 0))
        trials = [concentrated(start) for start in (extremity, errors / counts)]
        # Either may accuse. A fit that spends a component on one sample is no worse for the rest.
        flags = np.any([_are_far(*trial, counts, floor) for trial in trials], axis=0)
        # A sample fits a little worse just for being left out, so the usual ones are taken back.
        return np.asarray(_are_far(*refitted(np.flatnonzero(~flags)), counts, floor) & flags)


def _leverages(scores: Floats, products: Floats) -> Floats:
    lengths = np.sqrt(products.diagonal())
    lengths = np.where(lengths > 0, lengths, 1)
    inverse = np.linalg.pinv(products / np.outer(lengths, lengths), FIT_ROUNDING, hermitian=True)
    return np.asarray(((scores / lengths) @ inverse * (scores / lengths)).sum(axis=1))


def _standardised(values: Floats, least_spread: Floats | float) -> Floats:
    """Less their median, over their median deviation as that of a Gaussian."""
    deviations = values - np.median(values, axis=0)
    spread = np.maximum(np.median(np.abs(deviations), axis=0) / ndtri(0.75), least_spread)
    return np.asarray(deviations / np.maximum(spread, FIT_ROUNDING * np.abs(values).max() or 1))


def _outlyingness(scores: Floats) -> Floats:
    """The farthest that each lies along any coordinate."""
    return np.asarray(np.abs(_standardised(scores, 0)).max(axis=1))


def _are_far(scores: Floats, mean_squares: Floats, counts: Floats, floor: float) -> Flags:
    """Those with an extreme residual, or with a large one and extreme coordinates.

    The cube root of a mean square is nearly Gaussian (Wilson and Hilferty).
    """
    roots = np.cbrt(mean_squares)
    distances = _standardised(roots, np.median(roots) * sqrt(2) / (3 * np.sqrt(counts)))
    has_leverage = _outlyingness(scores) > -ndtri(_FALSE_FLAG / (2 * scores.size))
    is_far = distances > -ndtri(_FALSE_FLAG / np.where(has_leverage, 1, len(roots)))
    return np.asarray(is_far & (mean_squares * counts > floor))


def some_samples(data: Any, rows: NDArray[np.intp]) -> Any:
    """Of data that an estimator has taken, in rising order."""
    data = real_array(data, "X")
    if isinstance(data, np.ndarray):
        return data[rows]
    return selected(data if is_sparse(data) else as_tensor(data), {0: rows}, Context().scan_bytes)
