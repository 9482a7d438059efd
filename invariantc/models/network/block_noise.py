"""The noise around a tensor's blocks, and the likelihood that suits it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np
from scipy.ndimage import median
from scipy.special import logsumexp

from invariantc.arrays import FIT_ROUNDING, Floats, energy_of, source_of
from invariantc.arrays.views import block_product
from invariantc.errors import DataError, InvariantError
from invariantc.models.network.block_losses import (
    FAMILIES,
    Bernoulli,
    BlockLoss,
    Poisson,
    Squares,
    block_means,
    block_sizes,
)
from invariantc.pca.noise.background import is_noise
from invariantc.pca.noise.covariance import ModeMap, scaling
from invariantc.pca.noise.model import NoiseModel, noise_model
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import Labels
from invariantc.solvers.multilinear import unfolded

_LARGEST_COUNT = 2**24  # from which every number is whole in single precision
_KURTOSIS_ERRORS = 5  # standard errors; so many, since the law of the kurtosis has a long tail
_UNCLIPPED = 0.5, 0.7, 0.9, 0.98  # shares of the residuals: from Cauchy's best to Gauss's, nearly
_FEW_ZEROS = 0.1  # of the entries; Poisson counts have fewer from a mean of 2.3
_TILTS = np.geomspace(1e-3, 50, 100)  # over the deviation; each is 12% from the next, costing 0.3%
_BINS = 2**12  # of the histogram that stands for the law of the entries


def family_of(tensor: Floats, loss: str) -> type[BlockLoss]:
    """The likelihood that ``loss`` names, or for ``"auto"`` that of the tensor's values."""
    if not isinstance(loss, str) or loss not in ("auto", *FAMILIES):
        raise InvariantError(
            f"loss must be one of 'auto', {', '.join(map(repr, FAMILIES))}, not {loss!r}."
        )
    is_nonnegative, is_whole = tensor.min() >= 0, not (tensor % 1).any()
    is_binary = is_nonnegative and is_whole and tensor.max() <= 1
    if loss == "bernoulli" and not is_binary:
        raise DataError("loss='bernoulli' needs entries that are 0 or 1.")
    if loss == "poisson" and not is_nonnegative:
        raise DataError("loss='poisson' needs counts, but X has an entry below zero.")
    if loss != "auto":
        return FAMILIES[loss]
    # Amounts that are mostly zero are clumps of rare events, in whatever unit.
    is_counts = is_nonnegative and (
        (is_whole and tensor.max() < _LARGEST_COUNT) or _is_rare(tensor)
    )
    return Bernoulli if is_binary else Poisson if is_counts else Squares


def _is_rare(tensor: Floats) -> bool:
    return bool(2 * np.count_nonzero(tensor) < tensor.size)


@dataclass(frozen=True)
class BlockNoise:
    """Estimates the noise of one tensor from the residual of its blocks.

    If it ``is_adaptive``, noise that is uneven or correlated is whitened, and heavy tails are
    clipped. Otherwise only the dispersion is estimated.
    """

    tensor: Floats
    family: type[BlockLoss]
    is_adaptive: bool
    context: Context

    @cached_property
    def _centred(self) -> Floats:
        return self.tensor - float(self.tensor.mean())

    def plain(self) -> BlockLoss:
        """The family's likelihood for independent entries."""
        return self.family(self._centred if self.family is Squares else self.tensor)

    def means(self, labels: Sequence[Labels], loss: BlockLoss) -> Floats:
        """The tensor's block means under one of its likelihoods."""
        offset = self.tensor.mean() if isinstance(loss, Squares) else 0
        means: Floats = loss.means(labels, self.context) + offset
        return means

    def around(self, labels: Sequence[Labels], earlier: BlockLoss) -> BlockLoss:
        """The likelihood for the residual of these blocks, as an ``earlier`` one fits them."""
        loss = self.plain()
        if self.is_adaptive:
            fitted = self.means(labels, earlier)[np.ix_(*labels)]
            if not (isinstance(loss, Poisson) and self._suits(loss, fitted)):
                loss = self._squares(fitted - self.tensor.mean(), labels)
        return replace(loss, dispersion=self._dispersion(loss, labels))

    def beyond(self, bases: Sequence[Floats], earlier: BlockLoss) -> Squares:
        """Least squares for the residual of these subspaces, as an ``earlier`` loss fits them."""
        fitted = earlier.tensor
        for mode, basis in enumerate(bases):
            weighted = earlier.weighted(mode, basis)
            coordinates = np.linalg.pinv(basis.T @ weighted) @ weighted.T
            fitted = block_product(block_product(fitted, {mode: coordinates}), {mode: basis})
        return self._squares(fitted, None)

    def _suits(self, loss: Poisson, fitted: Floats) -> bool:
        """Unless Pearson's residuals are correlated, or uneven where counts are far from zero."""
        residual, deviations = self.tensor - fitted, np.sqrt(loss.variance(fitted).clip(0))
        if energy_of(residual) <= FIT_ROUNDING * energy_of(self._centred):
            return True
        pearson = np.divide(residual, deviations, out=np.zeros_like(fitted), where=deviations > 0)
        model = self._model(pearson)
        is_uneven = model and model.white.maps and np.quantile(self.tensor, _FEW_ZEROS) > 0
        return not (model and model.modes) and not is_uneven

    def _squares(self, fitted: Floats, labels: Sequence[Labels] | None) -> Squares:
        residual, plain = self._centred - fitted, Squares(self._centred)
        if energy_of(residual) <= FIT_ROUNDING * energy_of(self._centred):
            return plain
        model = self._model(residual)
        clipped, rest = self._clipped(plain, fitted, labels), model
        if clipped is not plain:
            # Outliers make noise look uneven, correlated, or like no noise at all.
            centre = (
                fitted if labels is None else clipped.means(labels, self.context)[np.ix_(*labels)]
            )
            rest = self._model(clipped.tensor - centre)
            if rest and not rest.white.maps:
                return clipped
        if model:
            loss = Squares(self._centred, maps=model.white.maps)
            return self._clipped(loss, fitted, None if model.modes else labels)
        if clipped is plain:
            return plain
        # A few outliers decide a slice's variance, but not its mean absolute value.
        even = self._clipped(Squares(self._centred, maps=_scalings(residual)), fitted, labels)
        still_holds_blocks = labels is None or not any(map(np.any, labels))
        if still_holds_blocks or self._model(even.whitened(even.tensor - fitted)):
            return even
        return clipped if rest else plain

    def _model(self, residual: Floats) -> NoiseModel | None:
        """None if the residual is more signal, which whitening or clipping would only distort."""
        source, apart = source_of(residual), tuple(range(residual.ndim))
        context = self.context.unlisted().with_data(source)
        model = noise_model(source, None, None, apart, apart, context, evens_slices=True)
        return model if is_noise(model.white, model.white.tensor, context) else None

    def _clipped(self, loss: Squares, fitted: Floats, labels: Sequence[Labels] | None) -> Squares:
        """For heavy tails, with Huber's pseudo-observations around the medians of any blocks."""
        around_means = loss.whitened(loss.tensor - fitted)
        squares, centre = np.square(around_means), fitted
        most_kurtosis = 3 + _KURTOSIS_ERRORS * sqrt(24 / squares.size)
        if np.square(squares).mean() <= most_kurtosis * squares.mean() ** 2:
            return loss
        if labels is not None:
            shape = block_sizes(labels).shape
            blocks = np.ravel_multi_index(np.ix_(*labels), shape)
            centre = np.asarray(median(loss.tensor, blocks, np.arange(blocks.max() + 1)))[blocks]
        residual = loss.whitened(loss.tensor - centre)
        if not residual.any():
            return loss
        bound = _huber_bound(np.abs(residual[residual != 0]))
        residual = residual.clip(-bound, bound) / np.mean(np.abs(residual) <= bound)
        is_skewed = abs(residual.mean()) > _KURTOSIS_ERRORS * residual.std() / sqrt(residual.size)
        if is_skewed and loss.maps:
            # Huber's bias would follow the size of each slice, and pass for blocks. So only the far
            # tail is clipped, and what that takes from the mean is put back.
            centre, bound = fitted, float(np.quantile(np.abs(around_means), _UNCLIPPED[-1]))
            residual = around_means.clip(-bound, bound)
            residual += around_means.mean() - residual.mean()
        for mode, each in loss.maps.items():
            residual = ModeMap(each.back, each.forward).along(residual, mode)
        return replace(loss, tensor=centre + residual)

    def _dispersion(self, loss: BlockLoss, labels: Sequence[Labels]) -> float:
        """Noisy blocks count for more, since they mislead the most."""
        tensor, means = loss.tensor, loss.means(labels, self.context)
        squares = np.square(loss.whitened(tensor - means[np.ix_(*labels)]))
        floor = FIT_ROUNDING * energy_of(loss.whitened(self._centred))
        inflation = squares.size / max(squares.size - means.size, 1)
        if loss.maps:
            return inflation * max(float(squares.sum()), floor) / squares.size
        variances, sizes = block_means(squares, labels, self.context), block_sizes(labels)
        model = np.ones_like(means)
        if isinstance(loss, Poisson):
            model, floor = loss.variance(means), FIT_ROUNDING * float(tensor.sum())
        ratios = np.divide(variances, model, out=np.zeros_like(model), where=model > 0)
        if (total := float((sizes * variances).sum())) <= floor:
            return floor / tensor.size
        return inflation * float((sizes * variances * ratios).sum()) / total


def _scalings(residual: Floats) -> dict[int, ModeMap]:
    """For each mode, the map that gives its slices about the same mean absolute value."""
    sizes, maps = np.abs(residual), {}
    for mode in range(residual.ndim):
        means = unfolded(sizes, mode).mean(axis=1)
        maps[mode] = scaling(means / means.mean())
        sizes = maps[mode].along(sizes, mode)
    return maps


def _huber_bound(sizes: Floats) -> float:
    """Where to clip residuals of these sizes, so that Huber's estimate has the least variance."""

    def variance(bound: float) -> float:
        return energy_of(np.minimum(sizes, bound)) / np.count_nonzero(sizes <= bound) ** 2

    return float(min(np.quantile(sizes, _UNCLIPPED), key=variance))


def large_deviation(entries: Floats, fitted: Floats) -> float:
    """Minus the log of Chernoff's bound on the chance that shuffled entries give such a fit.

    It is the log-likelihood ratio in the exponential family that tilts the entries' own law. So it
    holds for rare or skewed values too, whose means in a small block are far from Gaussian.
    ``fitted`` is what the blocks add to the mean of each entry.
    """
    standard = (entries - entries.mean()) / entries.std()
    counts, totals = (np.histogram(standard, _BINS, weights=w)[0] for w in (None, standard))
    values, shares = totals[counts > 0] / counts[counts > 0], counts[counts > 0] / entries.size
    tilts = np.concatenate([-_TILTS[::-1], [0], _TILTS])
    cumulants = logsumexp(np.outer(tilts, values), axis=1, b=shares)
    means = np.clip(fitted / entries.std(), values[0], values[-1])
    best = np.searchsorted(np.maximum.accumulate(np.diff(cumulants) / np.diff(tilts)), means)
    return float((tilts[best] * means - cumulants[best]).sum())
