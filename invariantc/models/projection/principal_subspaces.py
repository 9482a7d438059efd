"""A subspace for each mode, which between them hold all that varies in samples of tensors."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from invariantc.arrays import Floats
from invariantc.errors import DataError
from invariantc.models.figures.projections import SubspaceFigures
from invariantc.models.projection.angle_errors import angle_errors
from invariantc.models.projection.blocks import BlockedSamples
from invariantc.models.projection.subspace_ranks import arbitrary_cuts, choose_ranks
from invariantc.models.projection.subspaces import SubspaceFit, fit_subspaces, uncertain_modes
from invariantc.models.reports import Columns, component_columns
from invariantc.models.samples import Centred, SampleProjection, checked_samples
from invariantc.models.state import sizes
from invariantc.models.validation import Rank, checked_ranks
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import multiplied
from invariantc.solvers.outer_products import signs_of
from invariantc.summaries.tables import Table

_LARGE_ANGLE = np.pi / 6  # a direction that far off has lost a quarter of its variance


class PrincipalSubspaces(SubspaceFigures, SampleProjection):
    """Subspaces U₁, …, U_k such that X = M + A₁ ×₁ U₁ + … + A_k ×_k U_k + noise.

    The A are any random tensors. So only noise lies outside the subspaces in every mode at once.
    ``transform`` gives the coordinates of all the rest: ∏d − ∏(d − r) columns, of which the first
    ∏r are the core X ×₁ U₁ᵀ … ×_k U_kᵀ.

    Parameters
    ----------
    rank
        One for each mode of a sample, or one for all. In a tuple, 0 leaves out a mode's term.
        ``"auto"`` adds directions until none stands out of what is left.
    max_iter, tol
        Up to ``max_iter`` sweeps, until no update lowers its loss by the part ``tol``.

    Attributes
    ----------
    factors_ : list of arrays
        Orthonormal columns for each mode of a sample.
    rank_ : tuple of int
    angle_errors_ : array
        For each mode, an estimate in radians of the largest angle between the fitted subspace and
        the true one, from fits to halves of the samples and from how uneven the variances outside
        it are. NaN with fewer than 4 samples.
    explained_variance_, explained_variance_ratio_ : array
        The sample variance of each column of ``transform``, and its share of the total.
    noise_variance_ : float
        The mean variance of what lies outside.
    mean_ : array
    n_iter_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((200, 6, 8))
    >>> X[:, 4, :] *= 3
    >>> X[:, :, 1:3] *= 3
    >>> model = PrincipalSubspaces().fit(X)
    >>> model.rank_, int(model.factors_[0].argmax()), model.transform(X).shape
    ((1, 2), 4, (200, 18))
    """

    _stored = (sizes("rank_"),)

    def __init__(self, rank: Rank = "auto", *, max_iter: int = 500, tol: float = 1e-7) -> None:
        self.rank = rank
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to samples along axis 0. ``y`` is ignored."""
        data, context = Centred.of(checked_samples(X)), self._fit_context()
        least = (1,) * data.mean.ndim
        ranks = _ranks_from_zero(self.rank, data.mean.shape)
        blocks, spectra = BlockedSamples.principal(data.deviations, ranks or least, context)
        chosen = None if ranks else choose_ranks(blocks)
        ranks = ranks or (chosen if chosen and any(chosen) else least)
        for mode, (rank, values) in enumerate(zip(ranks, spectra)):
            if rank > (most := np.count_nonzero(values**2 > data.rounding)):
                raise DataError(
                    f"rank {rank} in {self._mode_name(mode)} is more than the data has: "
                    f"the samples vary in only {most} directions there. Use at most "
                    f"{most}, or 'auto'."
                )

        blocks = blocks.with_ranks(ranks)
        found = fit_subspaces(blocks, self.max_iter, self.tol)
        self.angle_errors_ = angle_errors(found, blocks)
        del blocks  # a copy of the samples
        self.factors_ = [factor * signs_of(factor) for factor in found.blocks.factors]
        self.rank_, self.n_iter_ = ranks, found.iterations
        self._set_variances(data, self._coordinates(data.deviations))
        self.programs_ = context.programs
        if diagnostic := self._diagnostic(found, chosen):
            self._warn(diagnostic)
        return self

    def _diagnostic(self, found: SubspaceFit, chosen: Sequence[int] | None) -> str | None:
        """What is most wrong with a fit, for which ``"auto"`` may have ``chosen`` the ranks."""
        if chosen and not any(chosen):
            return "no direction stands out more than noise would, so the subspaces mean nothing."
        if chosen and (arbitrary := arbitrary_cuts(found.blocks)):
            return (
                f"in modes {arbitrary}, the variances fall without a clear gap, as those of "
                "correlated or uneven noise do, so the ranks are arbitrary. Give rank."
            )
        is_large = self.angle_errors_ > _LARGE_ANGLE
        if modes := sorted({*uncertain_modes(found.blocks), *np.flatnonzero(is_large).tolist()}):
            worst = np.degrees(self.angle_errors_[modes].max())
            size = f" If all outside it is noise, it may be off by about {worst:.0f}°."
            return (
                f"in modes {modes}, part of the subspace has little more variance than noise "
                f"would give it, so it and the ranks are doubtful.{size * bool(is_large.any())} "
                "Use a lower rank or more samples."
            )
        if arbitrary := arbitrary_cuts(found.blocks):
            return (
                f"in modes {arbitrary}, the rank cuts variances that fall without a clear gap, so "
                "the subspace may be that of correlated noise. It still serves to reduce the data."
            )
        if not found.converged:
            return f"the subspaces were still moving after {self.max_iter} sweeps. Raise max_iter."
        return None

    def _coordinates(self, deviations: Floats) -> Floats:
        return self._rotated(deviations).reshape(len(deviations), -1)[:, self._coordinate_indices()]

    def _deviations(self, coordinates: Floats) -> Floats:
        rotated = np.zeros((len(coordinates), self.mean_.size))
        rotated[:, self._coordinate_indices()] = coordinates
        return self._rotated(rotated.reshape(-1, *self.mean_.shape), back=True)

    def _coordinate_indices(self) -> NDArray[np.intp]:
        """Where the coordinates lie in a rotated, flattened sample. The core comes first."""
        indices = np.indices([len(factor) for factor in self.factors_], sparse=True)
        outside = np.ravel(sum(index >= rank for index, rank in zip(indices, self.rank_)))
        return np.argsort(outside, kind="stable")[: np.count_nonzero(outside < len(self.rank_))]

    def _rotated(self, tensor: Floats, back: bool = False) -> Floats:
        """To orthonormal bases that begin with the factors, or back."""
        context = Context()
        for mode, factor in enumerate(self.factors_, 1):
            if factor.size:
                first, second = _rotation(factor)[:: -1 if back else 1]
                thin = multiplied(tensor, {mode: first}, context, "project")
                change = multiplied(thin, {mode: second}, context, "expand", expand=True)
                tensor = np.add(change, tensor, out=change)
        return tensor

    def _summary_rows(self) -> dict[str, Any]:
        errors = getattr(self, "angle_errors_", None)
        return {"rank": self.rank_, "angle errors": errors, "noise variance": self.noise_variance_}

    def _summary_tables(self) -> list[Table]:
        """A column's part is that of all the coordinates that lie along it."""
        shares = self.explained_variance_ratio_ / (self.explained_variance_ratio_.sum() or 1)
        places = np.unravel_index(self._coordinate_indices(), self.mean_.shape)
        by_axis = enumerate(zip(places, self.rank_), 1)
        return self._subspace_tables({k: np.bincount(at, shares)[:r] for k, (at, r) in by_axis})

    def _result_columns(self) -> Columns:
        return component_columns(self.factors_, first_axis=1)


def _ranks_from_zero(rank: Rank, shape: Sequence[int]) -> tuple[int, ...] | None:
    """As ``checked_ranks``, but some of a tuple may be 0."""
    given = rank.tolist() if isinstance(rank, np.ndarray) else rank
    if not isinstance(given, tuple | list) or not any(given):
        return checked_ranks(given, shape)
    is_zero = [isinstance(each, Integral) and not each for each in given]
    ranks = checked_ranks([1 if zero else each for zero, each in zip(is_zero, given)], shape)
    return tuple(0 if zero else each for zero, each in zip(is_zero, ranks or ()))


def _rotation(factor: Floats) -> tuple[Floats, Floats]:
    """Thin L and R such that I + L Rᵀ is orthogonal, and its first columns are ``factor``.

    A block Householder reflection swaps the first axes with its span. No square matrix is formed.
    """
    axes = np.eye(*factor.shape)
    left, _, right = np.linalg.svd(factor[: factor.shape[1]])
    normals = np.linalg.qr(factor + axes @ left @ right)[0]
    reflected = axes - 2 * normals @ normals[: factor.shape[1]].T
    return np.hstack([-2 * normals, factor - reflected]), np.hstack([normals, axes])
