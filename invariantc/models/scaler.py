"""Centring across modes and scaling within modes, which keep a multilinear model's form."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, zero_filled
from invariantc.errors import InvariantError
from invariantc.models.base import ContractionEstimator, SomeModes
from invariantc.models.named_data import with_nan
from invariantc.models.reports import Columns
from invariantc.models.samples import samples_with_gaps
from invariantc.runtime.programs import Programs

# Over the modes; complete data take a few, and a pattern of zeros may never end.
_SCALING_ROUNDS = 200
_SCALES_SETTLED = 1e-10  # of a scale, or of a mean over the largest entry


class MultiwayScaler(OneToOneFeatureMixin, TransformerMixin, ContractionEstimator):  # type: ignore[misc]
    """Centres across modes and scales within modes, as Bro and Smilde (2003) advise.

    Neither raises the rank of a CP or Tucker model, as scaling each column would. Missing entries
    are left out of the means, and stay missing.

    Mode 0 holds the samples. New ones get the mean and the scales of the fit. Centring across
    another mode, or scaling within mode 0, is done to each sample by itself, and has no inverse.

    Parameters
    ----------
    center
        The modes, by position or by name, along which every fibre gets the mean 0; or ``None``.
    scale
        The modes in which every slice gets the mean square 1 after centring; or ``None``. That
        disturbs a centring across the same mode.

    Attributes
    ----------
    mean_ : array or None
        The mean across mode 0, which has the shape of a sample.
    scales_ : list
        For each mode, what its slices are divided by; ``None`` where they are not, and for mode 0.
    n_iter_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(5, [1, 10, 100], (20, 4, 3))
    >>> Z = MultiwayScaler(center=0, scale=2).fit_transform(X)
    >>> bool(np.allclose(Z.mean(axis=0), 0)), np.square(Z).mean(axis=(0, 1)).round(6)
    (True, array([1., 1., 1.]))
    """

    def __init__(self, center: SomeModes = 0, scale: SomeModes = None) -> None:
        self.center = center
        self.scale = scale

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the mean and the scales. ``y`` is ignored."""
        samples = samples_with_gaps(X)
        self._centred, self._scaled = (
            self._checked_modes(k, samples.ndim) for k in ("center", "scale")
        )
        self._shape, self.n_features_in_, self.programs_ = (
            samples.shape[1:],
            samples[0].size,
            Programs(),
        )
        # Less its largest value, a constant entry is exactly zero, with no rounding to scale up.
        peak = np.fmax.reduce(samples)
        self.mean_ = peak + _mean(samples - peak, 0)[0] if 0 in self._centred else None
        for _ in range(_SCALING_ROUNDS):  # with gaps, the other centrings undo the first
            done = self._less_means(samples)
            left = zero_filled(_mean(done, 0)[0])
            if (
                self.mean_ is None
                or np.abs(left).max() <= _SCALES_SETTLED * np.abs(zero_filled(done)).max()
            ):
                break
            self.mean_ = self.mean_ + left
        scales = {mode: np.ones(samples.shape[mode]) for mode in self._scaled if mode}
        for self.n_iter_ in range(1, _SCALING_ROUNDS + 1):
            change = 0.0
            for mode in self._scaled:
                sizes = _slice_sizes(done, mode)
                done, change = done / sizes, max(change, float(np.abs(sizes - 1).max()))
                if mode:
                    scales[mode] = scales[mode] * sizes.ravel()
            if change <= _SCALES_SETTLED:
                break
        self.scales_ = [scales.get(mode) for mode in range(samples.ndim)]
        return self

    def _divisors(self) -> Floats:
        divisors = np.ones(self._shape)
        for axis, own in enumerate(self.scales_[1:]):
            if own is not None:
                divisors = np.swapaxes(np.swapaxes(divisors, axis, -1) * own, axis, -1)
        return divisors

    def _less_means(self, samples: Floats) -> Floats:
        done: Floats = samples if self.mean_ is None else samples - self.mean_
        modes, largest = [mode for mode in self._centred if mode], np.abs(zero_filled(done)).max()
        for _ in range(_SCALING_ROUNDS if len(modes) > 1 else 1):  # with gaps, one undoes another
            change = 0.0
            for mode in modes:
                means = zero_filled(_mean(done, mode))
                done, change = done - means, max(change, np.abs(means).max())
            if change <= _SCALES_SETTLED * largest:
                break
        return done

    def transform(self, X: ArrayLike) -> Floats:
        """The samples, centred and scaled."""
        check_is_fitted(self)
        samples = samples_with_gaps(X, self._shape, type(self).__name__)
        done = self._less_means(samples) / self._divisors()
        return done / _slice_sizes(done, 0) if 0 in self._scaled else done

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Samples in the units of the data."""
        check_is_fitted(self)
        if 0 in self._scaled or any(self._centred):
            raise InvariantError(
                "each sample was centred or scaled by itself, which cannot be undone. Only "
                "center=0, with scales in other modes, has an inverse."
            )
        samples = samples_with_gaps(X, self._shape, type(self).__name__) * self._divisors()
        return samples if self.mean_ is None else samples + self.mean_

    def _summary_rows(self) -> dict[str, Any]:
        done = {"centred across": self._centred, "scaled within": self._scaled}
        return {title: [self._axis_labels(k)[0] for k in axes] for title, axes in done.items()}

    def _result_columns(self) -> Columns:
        return {axis: {"scale": own} for axis, own in enumerate(self.scales_) if own is not None}

    def _usable(self, X: Any) -> Any:
        return super()._usable(with_nan(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _mean(values: Floats, axes: int | tuple[int, ...]) -> Floats:
    """Of the observed entries; NaN where there are none."""
    counts = (~np.isnan(values)).sum(axis=axes, keepdims=True)
    sums = zero_filled(values).sum(axis=axes, keepdims=True)
    return np.asarray(np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0))


def _slice_sizes(values: Floats, mode: int) -> Floats:
    """The root mean squares, and 1 for a slice that is zero or missing."""
    others = tuple(k for k in range(values.ndim) if k != mode)
    peaks = np.abs(zero_filled(values)).max(axis=others, keepdims=True)
    peaks = np.where(peaks > 0, peaks, 1)
    sizes = zero_filled(np.sqrt(_mean(np.square(values / peaks), others))) * peaks
    return np.where(sizes > 0, sizes, 1)
