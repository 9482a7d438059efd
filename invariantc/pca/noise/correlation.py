"""Finding the modes along which noise is correlated, whatever signal of low rank lies on it.

A signal lies in the leading directions of every mode, whereas a mode's covariance shows in all
directions of the others. So each mode is tested on a block from which another mode's outlying
directions are gone. The block's remaining modes are whitened, so that its fibres are independent.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr, ndtri

from invariantc.arrays import FIT_ROUNDING, Floats, Slices, Source, energy_of, whole
from invariantc.arrays.system.blas import gram_matrix
from invariantc.arrays.views import block_product
from invariantc.graph.canonical import Symmetry
from invariantc.pca.noise.corner import on_corner
from invariantc.pca.noise.covariance import Covariance
from invariantc.pca.noise.fibres import sign_score
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import unfolded
from invariantc.solvers.slices import scaled_block
from invariantc.theory.edge import noise_edge

_ANY_PATTERN = 3.1  # deviations; chance passes it once in 1,000, which costs only some power
_SERIAL = 3.5  # deviations of either sign, for each of two statistics: about once in 1,000
_WEAK_SPIKES = 6  # deviations that ten spikes add to each mode; a whitened fit sees stronger ones
_RARE = 0.05  # of the entries; an array then takes five times the memory of their coordinates
_WORTH_SHARING = 2**12  # entries, below which a Gram matrix costs less than its call
_WELL_POSED = 1e-3  # of the largest deviation; a Gram matrix keeps eight digits of such directions
_RANK_PROBES = 128  # fibres of a long mode; a rank of over half as many goes unseen, and harms less


class ModeTest(NamedTuple):
    """What the slices of a mode are like, in standard deviations under independence.

    Attributes
    ----------
    pattern
        The sum of their squared correlations, which ignores their order (Schott, 2005).
    serial
        The larger of their mean correlation with the next slice, and with all others.
    lagged
        The inner products of neighbours alone, whatever the slices' sizes and inner structure.
    spread
        The scatter of their Gram matrix's eigenvalues within its range.
    unevenness
        Not in deviations: the largest one's energy, over what chance would allow.
    is_low_rank
        Whether it has more slices than fibres, and yet those span far less than they could.
    """

    pattern: float
    serial: float
    lagged: float
    spread: float
    unevenness: float
    is_low_rank: bool = False


def mode_tests(
    tensor: Source, axes: Mapping[int, Covariance], symmetry: Symmetry, context: Context
) -> dict[int, ModeTest]:
    """For the first mode of each class of symmetric modes that can be tested.

    If there is no room for the tensor, a corner of it stands for it.
    """
    ranks = {k: axes[k].rank if k in axes else size for k, size in enumerate(tensor.shape)}
    by_rank = sorted((k for k in axes if ranks[k] > 1), key=ranks.__getitem__)

    def tests(whitens: bool) -> dict[int, ModeTest]:
        found = {}
        for mode in sorted(set(symmetry)):
            if (others := [k for k in by_rank if k != mode]) and tensor.shape[mode] > 1:
                can_share = not whitens and context.can_copy(tensor.shape)
                if can_share and (test := _from_grams(tensor, mode, others[-1], axes, symmetry)):
                    found[mode] = test
                    continue
                measure = partial(_mode_test, mode, others, whitens, ranks, symmetry)
                found[mode] = on_corner(measure, tensor, context, mode)
        return found

    # Whitening the other modes is needed only if some mode looks correlated without it.
    quick = tests(whitens=False)
    is_plain = all(
        each.pattern < _ANY_PATTERN and max(abs(each.serial), abs(each.lagged)) < _SERIAL
        for each in quick.values()
    )
    return quick if is_plain and not any(a.is_deficient for a in axes.values()) else tests(True)


def _from_grams(
    tensor: Source, mode: int, cut: int, axes: Mapping[int, Covariance], symmetry: Symmetry
) -> ModeTest | None:
    """The test without whitening, from the Gram matrices at hand less the outlying directions'.

    ``None`` if the tensor is not an array, or if that difference could lose its digits.
    """
    shape, fibres = tensor.shape, tensor.size // tensor.shape[mode]
    if not tensor.is_native or tensor.size < _WORTH_SHARING:
        return None
    for k in mode, cut:
        if k not in axes or axes[k].rank < shape[k] or 4 * shape[k] ** 2 > tensor.size:
            return None
        if axes[k].values[-1] * axes[k].deviations.min() < _WELL_POSED * axes[k].deviations.max():
            return None
    spare = min(shape[cut], fibres // shape[cut]) // 2
    dropped = _dropped(axes[cut], tensor.size // shape[cut], spare)
    gram = fibres * (root := axes[mode].root()) @ root.T
    if dropped:
        basis = np.linalg.qr(axes[cut].root()[:, :dropped]).Q
        rows = unfolded(block_product(tensor.to_array(), {cut: basis.T}), mode)
        gram -= rows @ rows.T
    with suppress(np.linalg.LinAlgError):
        rows, lengths = np.asarray(np.linalg.cholesky(gram), float), np.sqrt(gram.diagonal())
        kept = 1 - dropped / shape[cut]
        independent = fibres * kept / _copies(symmetry, mode, cut, kept)
        return _test(rows / lengths[:, np.newaxis], lengths, independent, shape[mode])
    return None


def _mode_test(
    mode: int,
    others: Sequence[int],
    whitens: bool,
    ranks: Mapping[int, int],
    symmetry: Symmetry,
    block: Floats,
) -> ModeTest:
    rows, lengths, shrinkage = _white_fibres(block, mode, others, whitens)
    kept = min(rows.size * block.shape[cut := others[-1]] / (block.size * ranks[cut]), 1)
    fibres = rows.shape[1] / (_copies(symmetry, mode, cut, kept) * shrinkage)
    test = _test(rows, lengths, fibres, min(ranks[mode], len(rows)))
    if len(rows) <= rows.shape[1]:
        return test
    probes = unfolded(block, mode)[:, :_RANK_PROBES]
    span = min(int(probes.any(axis=0).sum()), math.prod(ranks[k] for k in others))
    return test._replace(is_low_rank=bool(4 * Covariance.of(probes.T @ probes).rank <= 3 * span))


def is_rare(tensor: Source, context: Context) -> bool:
    """Whether nearly all of it is missing or one value, as with rare events.

    No linear map of a mode leaves a tensor so, and its slices share too few entries to correlate.
    """
    usual, enough = [0.0], _RARE * tensor.size
    if not tensor.is_sparse:  # the median of the first block
        usual = context.map_reduce(
            lambda _, v: [float(np.median(v))], tensor, usual[:0], is_enough=bool
        )

    def others(_: Slices, values: Floats) -> int:
        return int(np.count_nonzero(values != usual[0]))

    return context.map_reduce(others, tensor, 0, is_enough=lambda count: count >= enough) < enough


def _white_fibres(
    block: Floats, mode: int, others: Sequence[int], whitens: bool
) -> tuple[Floats, Floats, float]:
    """The unfolding with unit rows, once the ``others`` are white and the last has no outliers.

    Then the rows' former lengths, and the factor by which whitening lowered the variance of their
    correlations.
    """
    lengths, cut = np.ones(block.shape[mode]), others[-1]
    # One direction of the tested mode is a matrix, which must not be taken away whole.
    spare = min(block.shape[cut], block.size // (block.shape[cut] * block.shape[mode])) // 2
    # A strong signal is cut in a round without whitening, and a weak one in the next. Slices of
    # unequal size mislead those rounds, so there is a third.
    for round_ in range(3 if whitens else 1):
        shrinkage = 1.0
        for other in others if round_ else [cut]:
            rows = unfolded(block, other)
            if len(rows) >= rows.shape[1] or not (gram := rows @ rows.T).any():
                continue
            covariance, dropped = Covariance.of(gram), 0
            if round_ < 2 and other == cut:
                dropped = _dropped(covariance, rows.shape[1], spare)
            kept = covariance.principal_whitener()[dropped:]
            if round_:
                shrinkage *= 1 - len(kept) / rows.shape[1]
            if round_ or dropped:
                block = block_product(block, {other: kept if round_ else np.linalg.qr(kept.T).Q.T})
            spare -= dropped
        rows = unfolded(block, mode)
        own = np.sqrt(np.vecdot(rows, rows))
        inverse = np.divide(1, own, out=np.zeros_like(own), where=own > FIT_ROUNDING * own.max())
        lengths *= own
        if whitens and round_ < 2:
            block = scaled_block({mode: inverse}, whole(block.shape), block)
    return rows * inverse[:, np.newaxis], lengths, shrinkage


def _dropped(covariance: Covariance, fibres: int, most: int) -> int:
    """The directions beyond the edge of noise that has the median's size, up to half of all."""
    ratio = covariance.rank / fibres
    noise = np.median(covariance.values) / math.sqrt(fibres * (1 - ratio / 3))  # Marchenko-Pastur
    is_outlying = covariance.values > noise * noise_edge([covariance.rank, fibres])
    return min(int(np.count_nonzero(is_outlying)), covariance.rank // 2, most)


def _copies(symmetry: Symmetry, mode: int, cut: int, kept: float) -> float:
    """How many times over symmetry repeats a block's fibres, where a part of one mode is kept."""
    classes = Counter(name for other, name in enumerate(symmetry) if other != mode)
    own = classes[symmetry[cut]]
    return math.prod(map(math.factorial, classes.values())) * (1 + (own - 1) * kept) / own


def _squared_grams(rows: Floats, sizes: Floats) -> tuple[float, float]:
    """The squared norm of the rows' Gram matrix, and that once they have these sizes."""
    if len(rows) > rows.shape[1]:
        return energy_of(gram_matrix(rows.T)), energy_of(rows.T * sizes**2 @ rows)
    return energy_of(gram := gram_matrix(rows)), energy_of(gram * np.outer(sizes, sizes))


def _score(excess: float, size: int, fibres: float) -> float:
    """Of a sum of squared correlations, whose law is nearly a scaled chi-square."""
    pairs = max(size * (size - 1) / 2, 1)
    chance = chdtrc(pairs, max(excess * fibres / 2, 0))
    return float(-ndtri(np.clip(chance, 1e-300, 1 - 1e-9)))


def _test(rows: Floats, lengths: Floats, fibres: float, rank: int) -> ModeTest:
    units = rows if (is_live := np.vecdot(rows, rows) > 0).all() else rows[is_live]
    if (size := len(units)) < 2:
        return ModeTest(0, 0, 0, 0, 1)
    neighbours = float(np.vdot(units[1:], units[:-1])) * math.sqrt(fibres / (size - 1))
    overall = (energy_of(units.sum(axis=0)) - size) * math.sqrt(fibres / (2 * size * (size - 1)))
    sizes = lengths * math.sqrt(rank / energy_of(lengths))
    correlations, scatter = _squared_grams(rows, sizes)
    scatter = scatter - rank - 2 * rank / fibres
    unevenness = np.square(lengths).max() * size / energy_of(lengths)
    return ModeTest(
        _score(correlations - size, size, fibres),
        max(neighbours, overall, key=abs),
        sign_score(np.vecdot(rows[1:], rows[:-1]) * sizes[1:] * sizes[:-1]),
        _score(scatter, rank, fibres),
        unevenness / (chdtri(fibres, ndtr(-_SERIAL) / size) / fibres),
    )


def correlated_modes(
    tests: Mapping[int, ModeTest], long: Collection[int], known: set[int]
) -> set[int]:
    """The ``known`` ones, and those whose slices are more alike than chance makes them.

    Spikes that are too weak to be cut away add the same to the pattern of every mode. That is
    allowed for unless some mode is correlated anyway, since whitening it then hides them. The
    pattern of a ``long`` mode shows any structure in the other modes, so only its neighbours count.
    """

    def is_correlated(mode: int, most_shared: float) -> bool:
        test, others = tests[mode], (each.pattern for k, each in tests.items() if k != mode)
        if mode in long:
            return abs(test.lagged) > _SERIAL
        shared = np.clip(min(others, default=test.pattern), 0, most_shared)
        return bool(test.pattern - shared > _ANY_PATTERN or abs(test.serial) > _SERIAL)

    is_any = known or any(is_correlated(mode, _WEAK_SPIKES) for mode in tests)
    return known | {mode for mode in tests if is_any and is_correlated(mode, 0)}


def is_white_in_range(test: ModeTest) -> bool:
    """Whether an orthogonal projection of white noise, as by detrending, explains its slices."""
    return test.spread <= _ANY_PATTERN
