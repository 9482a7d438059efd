"""``detect``: is there a signal in this tensor?"""

from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from invariantc.arrays import Source, SparseTensor
from invariantc.arrays.labels import data_and_gaps
from invariantc.arrays.modes import checked_modes
from invariantc.arrays.sparse import ObservedEntries
from invariantc.arrays.system.memory import resolve_limit
from invariantc.arrays.tables import unstacked
from invariantc.errors import GraphError, InvariantError, number_between
from invariantc.graph.expression import Algebraic, terms_of
from invariantc.pca.compaction import Compaction, compacted
from invariantc.pca.cuts import legs_of
from invariantc.pca.detect.calibration import Evidence
from invariantc.pca.detect.energy import energy_test, is_melon
from invariantc.pca.detect.known_noise import gaussian_test
from invariantc.pca.detect.spectral import eigenvalue_test
from invariantc.pca.detect.unknown_noise import independence_test
from invariantc.pca.inputs import data_tensor
from invariantc.runtime.context import Context
from invariantc.runtime.seeds import Seed
from invariantc.theory.law import upper_quantile

Statistic = Literal["invariant", "eigenvalue"]


@dataclass(frozen=True)
class Detection(Evidence):
    """The result of :func:`detect`.

    Attributes
    ----------
    detected : bool
        Whether ``p_value <= alpha``.
    alpha : float
        The chance of a false alarm.
    p_value, z_score : float
        One-sided. The z-score counts null standard deviations above the null mean.
    null_hypothesis : str
        What a detection rules out, in words.
    calibration : str
        How the p-value was found, in words.
    graphs : tuple of str
        The contractions that were combined, as einsum text.
    symmetric_modes, centred_modes : tuple
        The structure that was recognised and allowed for.
    statistic : str
        ``"invariant"`` or ``"eigenvalue"``.
    null_scores : tuple of float
        The z-scores of the sign flips or simulated tensors, if any were drawn.
    null_skewness : float or None
        That of the shifted gamma, if one gave the p-value.
    missing : int
        The number of missing entries, which were left out.
    dims : tuple of str, or None
        The name of each mode, if the tensor has names.
    """

    detected: bool
    alpha: float
    null_hypothesis: str
    statistic: Statistic
    missing: int
    dims: tuple[str, ...] | None = None

    def __str__(self) -> str:
        outcome = "signal detected" if self.detected else "no signal detected"
        p_value = f"p = {self.p_value:.3g}" if self.p_value > 1e-300 else "p < 1e-300"
        return f"{outcome} at alpha = {self.alpha:g} ({p_value}, z = {self.z_score:.4g})"

    def plot(self) -> Any:
        """A matplotlib ``Figure`` of the z-score against its law under the null hypothesis."""
        from invariantc.plot.charts import detection_figure

        skewness, scores = self.null_skewness, np.array(self.null_scores)
        critical = None
        if skewness is not None:
            critical = upper_quantile(self.alpha, skewness)
        elif len(scores) * self.alpha >= 1:
            critical = float(np.quantile(scores, 1 - self.alpha))
        return detection_figure(
            self.z_score, skewness, scores, critical, str(self), self.calibration
        )


def detect(
    X: ArrayLike,
    graph: Algebraic | None = None,
    sigma: float | None = None,
    alpha: float = 0.01,
    rng: Seed = None,
    memory_limit: float | None = None,
    *,
    statistic: Statistic | None = None,
) -> Detection:
    """Test a tensor of order 3 or more for a signal.

    Parameters
    ----------
    X
        Real entries, dense or sparse. Without ``sigma``, NaN marks a missing one.
    graph
        A graph or a sum of them. By default, several of degree up to 4 are combined.
    sigma
        If given, the null hypothesis is Gaussian noise of this size. If not, it is independent
        entries of mean zero, of any distribution and any variances; then a mean other than zero,
        or correlated noise, is a signal too.
    alpha
        The chance of a false alarm.
    rng
        A seed or a NumPy ``Generator``, for the cases that are calibrated by simulation.
    memory_limit
        Working memory in bytes beside the input.
    statistic
        ``"invariant"`` tests the graph's value. ``"eigenvalue"`` tests the top eigenvalue of its
        cut in every mode, by default the pillows': that sees weaker spikes, but takes about 200
        evaluations. ``None`` is the first, unless ``graph`` is a cut.

    Examples
    --------
    >>> import invariantc as ic
    >>> X, _ = ic.spiked_tensor((30, 30, 30), beta=30, rng=1)
    >>> ic.detect(X).detected
    True
    """
    X = unstacked(X)
    data = _data(X, sigma is None, memory_limit)
    alpha = number_between(alpha, "alpha", 0, 1)
    terms = None if graph is None else terms_of(graph)
    dims = tuple(mode.name for mode in checked_modes(X, terms)) or None
    sigma = None if sigma is None else number_between(sigma, "sigma", 0)
    legs = legs_of(terms, data.shape) if terms else ()
    statistic = ("eigenvalue" if legs else "invariant") if statistic is None else statistic

    # Given sigma, empty slices are data. Without it they say nothing.
    data, compaction = compacted(data) if sigma is None else (data, Compaction(data.shape, {}))
    context = Context(resolve_limit(memory_limit), rng, data)
    random = context.random
    missing = 0
    with context.in_use():
        if statistic == "eigenvalue":
            evidence, missing = eigenvalue_test(data, terms, sigma, alpha, random, context)
        elif statistic != "invariant":
            raise InvariantError(
                f"statistic must be 'invariant' or 'eigenvalue'; got {statistic!r}."
            )
        elif legs:
            raise GraphError("an invariant needs a closed graph; this one has open legs.")
        elif sigma is None:
            evidence, missing = independence_test(data, compaction, terms, alpha, random, context)
        elif terms and is_melon(terms, len(data.shape)):
            evidence = energy_test(data, sigma, context)
        else:
            evidence = gaussian_test(data, terms, sigma, alpha, random, context)
    if isinstance(data, ObservedEntries):
        missing += prod(compaction.shape) - prod(data.shape)

    if sigma is None:
        null = "the entries are independent with mean zero, of any distribution and any variances"
    else:
        null = f"the entries are independent Gaussian noise with mean zero and sigma = {sigma:g}"
    treatments = [f"symmetrising {_listed(group, dims)}" for group in evidence.symmetric_modes]
    if centred := evidence.centred_modes:
        treatments.append(f"any centring along {_listed(centred, dims)}")
    if treatments:
        null += f", before {' and '.join(treatments)}"
    return Detection(
        **vars(evidence),
        detected=evidence.p_value <= alpha,
        alpha=alpha,
        null_hypothesis=null,
        statistic=statistic,
        missing=missing,
        dims=dims,
    )


def _data(X: Any, allow_missing: bool, memory_limit: float | None) -> Source:
    """The tensor, in a form that tells missing entries from zeros."""
    given, absent = data_and_gaps(X) if allow_missing else (X, 0)
    data = data_tensor(given, "detect", memory_limit)
    if absent and isinstance(data, SparseTensor):
        return ObservedEntries.like(data)
    if absent:  # it was small enough to be formed
        data = np.full(given.shape, np.nan, given.dtype if given.dtype.kind == "f" else float)
        data[tuple(given.pattern.columns)] = given.values
    return data


def _listed(modes: tuple[int, ...], dims: tuple[str, ...] | None) -> str:
    names = ", ".join(dims[mode].removeprefix("mode ") if dims else str(mode) for mode in modes)
    return f"mode{'s' * (len(modes) > 1)} {names}"
