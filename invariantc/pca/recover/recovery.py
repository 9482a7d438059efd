"""``recover``: the vectors of the strongest spike."""

from collections.abc import Sequence
from dataclasses import InitVar, dataclass, replace
from typing import Any, Literal

import numpy as np

from invariantc.arrays import Floats, Given
from invariantc.arrays.modes import (
    Coords,
    Modes,
    check_modes,
    dims_and_coords,
    mode_title,
    named_array,
)
from invariantc.arrays.system.memory import resolve_limit
from invariantc.errors import InvariantError
from invariantc.graph.expression import Algebraic, real_terms
from invariantc.pca.cuts import legs_of
from invariantc.pca.inputs import data_tensor
from invariantc.pca.noise.model import Correlated, given_modes
from invariantc.pca.recover.baselines import METHODS, from_graph
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.pca.recover.refit import finished
from invariantc.pca.recover.reports import spike_positions, spike_summary
from invariantc.pca.recover.search import MultistartSearch
from invariantc.pca.recover.significance import Significance, peak_shares, significance_of
from invariantc.pca.recover.whitening import TOO_SMALL, WhitenedProblem
from invariantc.runtime.seeds import Seed
from invariantc.solvers.outer_products import Components
from invariantc.summaries.summary import Summarised, Summary
from invariantc.summaries.tables import Positions, frame_of

Method = Literal["unfolding", "homotopy", "power", "amp"]


@dataclass(frozen=True, eq=False)
class Recovery(Summarised):
    """The result of :func:`recover`.

    Attributes
    ----------
    vectors : tuple of numpy.ndarray
        A unit vector for each mode. Each has its largest entry positive, except where the sign of
        ``beta`` needs otherwise. For an xarray, each is a ``DataArray`` along its mode.
    beta : float
        The strength of the fit: in even, independent noise, the tensor contracted with the vectors.
        It is negative only for a symmetric spike of even order, whose sign no vector can absorb.
    significant : bool
        False if the fit is no better than noise would give: ``p_value`` is above 1%.
    p_value : float
        About the chance that noise of the residual's size has a fit as good.
    overlaps : tuple of float, or None
        An estimate of each vector's cosine with the true one; zeros if the fit is not significant.
        ``None`` without ``refine``, since the estimate holds only for a best fit.
    converged : bool
        False if power iteration ran out of steps before it settled.
    iterations : int
        The steps of the last power iteration; 0 without ``refine``.
    symmetric : bool
        Whether one vector was fitted for all modes.
    reweighted : bool
        Whether noisy slices were weighted down and outliers clipped for the fit.
    correlated_modes, ordered_modes, identifiable
        As for a :class:`Detection`.
    explained : float or None
        The spike's sum of squares over the tensor's, both on the observed entries.
    """

    vectors: tuple[Floats, ...]
    beta: float
    significant: bool
    p_value: float
    overlaps: tuple[float, ...] | None
    converged: bool
    iterations: int
    symmetric: bool
    reweighted: bool
    modes: InitVar[Modes] = ()  # no field: they describe the tensor, and the fields its spike
    correlated_modes: tuple[int, ...] = ()
    ordered_modes: tuple[int, ...] = ()
    identifiable: bool = True
    explained: float | None = None

    def __post_init__(self, modes: Modes) -> None:
        self._names: tuple[tuple[str, ...] | None, Coords]
        vars(self)["_names"] = dims_and_coords(modes)

    @property
    def dims(self) -> tuple[str, ...] | None:
        """The name of each mode, if the tensor has names."""
        return self._names[0]

    @property
    def coords(self) -> Coords:
        """By a mode's name, the label of each position, for the modes that have labels."""
        return self._names[1]

    def summary(self) -> Summary:
        """The verdict, the part explained, and each vector's overlap and largest entries."""
        return spike_summary(self)

    def to_frame(self, table: str | None = None) -> Any:
        """A pandas table with a row for each entry of each vector, and ``(beta)``; or one mode."""
        return frame_of(self._positions(), [], table)

    def _positions(self) -> list[Positions]:
        """The parts of :meth:`to_frame`."""
        return spike_positions([self], list(map(len, self.vectors)), self.dims, self.coords)

    def __str__(self) -> str:
        columns = [np.asarray(vector)[:, np.newaxis] for vector in self.vectors]
        if not self.identifiable:
            outcome = TOO_SMALL
        elif not self.significant and peak_shares(columns)[0] > 0.5:
            outcome = "mostly one entry, so no better than noise with an outlier would give"
        elif not self.significant:
            outcome = f"no better than noise would give (p = {self.p_value:.2g})"
        elif self.overlaps is None:
            outcome = "better than noise would give"
        else:
            shown = [f"{overlap:.3f}" for overlap in self.overlaps[: 1 if self.symmetric else None]]
            if self.dims and not self.symmetric:
                shown = [f"{overlap} ({name})" for overlap, name in zip(shown, self.dims)]
            outcome = f"estimated overlap {', '.join(shown)}"
        return f"beta = {self.beta:.6g}, {outcome}{'' if self.converged else '; did NOT converge'}"

    def plot(self, *, ax: Any = None) -> Any:
        """A matplotlib ``Figure`` of the vectors, over the band that their error fills."""
        from invariantc.plot.charts import spike_figure

        shown = list(map(np.asarray, self.vectors[: 1 if self.symmetric else None]))
        titles = [mode_title(self.dims, mode) for mode in range(len(shown))]
        labels = list(map(self.coords.get, titles))
        titles = ["every mode"] if self.symmetric else titles
        return spike_figure(shown, self.overlaps, titles, str(self), labels, ax)


def recover(
    X: Given,
    graph: Algebraic | None = None,
    refine: bool = True,
    symmetric: bool | None = None,
    rng: Seed = None,
    memory_limit: float | None = None,
    *,
    method: Method | None = None,
    correlated: Correlated = "auto",
    beyond: Any = None,
) -> Recovery:
    """Estimate the strongest spike in a tensor of order 3 or more.

    By default it starts from the melon's, the tadpole's and the tetrahedron's cuts and from many
    random vectors, until a fit stands out of the noise.

    Parameters
    ----------
    X
        Real entries, dense or sparse. NaN marks a missing one.
    graph
        Start from this alone: a closed graph, which is cut once for each mode, or one cut, from
        whose vector the other modes follow by contraction. A graph that mixes colours, such as the
        tadpole, is cut once.
    refine
        Continue by power iteration, to the nearest best rank-one fit.
    symmetric
        Fit one vector for all modes, to the symmetrised tensor. ``None`` does so if the tensor is
        symmetric.
    rng
        A seed or a NumPy ``Generator``, for the random starts.
    memory_limit
        Working memory in bytes beside the input.
    method
        Start from a method of the literature instead: ``"unfolding"``, ``"power"``, ``"amp"``, or
        ``"homotopy"``, which fits one vector.
    correlated, beyond
        As for :func:`detect`.

    Examples
    --------
    >>> import invariantc as ic
    >>> X, planted = ic.spiked_tensor((20, 30, 40), beta=25, rng=1)
    >>> found = ic.recover(X)
    >>> print(found)
    beta = 27.89..., estimated overlap 0.985, 0.978, 0.971
    >>> [bool(abs(u @ v) > 0.95) for u, v in zip(planted, found.vectors)]
    [True, True, True]
    """
    if method is not None:
        if not isinstance(method, str) or method not in METHODS:
            raise InvariantError(f"method must be one of {', '.join(METHODS)}; got {method!r}.")
        if graph is not None:
            raise InvariantError("give a graph or a method, not both.")
        if method == "homotopy":
            if symmetric is False:
                raise InvariantError("homotopy fits one vector for all modes.")
            symmetric = True
    data = data_tensor(X, "recover", limit := resolve_limit(memory_limit), allow_absent=True)
    check_modes(data.modes, None if graph is None else real_terms(graph), symmetric)
    if graph is not None:
        legs_of(real_terms(graph), data.shape)
    given = given_modes(correlated, data, can_seek=graph is None)
    whitened = WhitenedProblem(data, given, beyond, symmetric, rng, limit)
    if not whitened.data.largest:
        raise whitened.emptiness()
    whitened.data.expect_vectors(1)

    def search(problem: SpikeProblem) -> Significance:
        if graph is not None:
            found = _from_start(problem, from_graph(problem, graph), refine)
        elif method is not None:
            found = _from_start(problem, METHODS[method](problem), refine)
        else:
            found = MultistartSearch(problem, refine).strongest(problem.tensor)
        return finished(problem, found, refine)

    return recovery_of(whitened, whitened.strongest(search), data.modes, refine)


def _from_start(problem: SpikeProblem, start: Sequence[Floats], refine: bool) -> Significance:
    fit = problem.implicit(problem.tensor).on(start)
    if refine:
        # At even order the sign of a symmetric start may mislead; otherwise it is as good as any.
        signs = (1, -1) if problem.symmetric and problem.order % 2 == 0 else (1,)
        starts = (replace(fit, weights=np.copysign([1.0], fit.weights) * sign) for sign in signs)
        fits = (problem.climbed(problem.tensor, each) for each in starts)
        fit = max(fits, key=lambda fit: fit.strength)
    return significance_of(problem, problem.tensor, fit)


def recovery_of(
    whitened: WhitenedProblem, outcome: Significance, modes: Modes, refine: bool = True
) -> Recovery:
    """A single spike as the user sees it."""
    problem, fit, noise = whitened.data, outcome.fit, whitened.noise
    vectors, value = [c[:, 0] for c in fit.factors], float(fit.weights[0])
    # The first entry that is nearly the largest, so that rounding does not decide between ties.
    signs = [np.sign(v[np.argmax(np.abs(v) > 0.999 * np.abs(v).max())]) for v in vectors]
    if value * np.prod(signs) < 0 and not (problem.symmetric and problem.order % 2 == 0):
        signs = [-sign for sign in signs] if problem.symmetric else [*signs[:-1], -signs[-1]]
    overlaps = outcome.overlaps if outcome.is_significant else (0.0,) * problem.order
    return Recovery(
        vectors=tuple(
            named_array(problem.compaction.expanded(k, signs[k] * vector), modes[k : k + 1])
            for k, vector in enumerate(vectors)
        ),
        beta=problem.unscaled(value * float(np.prod(signs))),
        significant=outcome.is_significant,
        p_value=outcome.p_value,
        overlaps=overlaps if refine else None,
        converged=fit.converged,
        iterations=fit.iterations,
        symmetric=problem.symmetric,
        reweighted=outcome.is_reweighted,
        modes=modes,
        correlated_modes=noise.modes,
        ordered_modes=noise.white.stationary,
        identifiable=noise.white.is_identifiable,
        explained=_explained(problem, fit),
    )


def _explained(problem: SpikeProblem, fit: Components) -> float:
    seen = 1.0
    if problem.observed:
        squares = [factor**2 for factor in fit.factors]
        seen = float(problem.implicit(problem.observed, apart=True).values(squares)[0])
    return float(fit.weights[0] ** 2 * seen / problem.context.energy(problem.tensor))
