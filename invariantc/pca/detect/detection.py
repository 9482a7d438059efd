"""``detect``: is there a signal in this tensor?"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from invariantc.arrays import Given
from invariantc.arrays.compaction import Compaction, compacted
from invariantc.arrays.modes import check_modes
from invariantc.arrays.system.memory import resolve_limit
from invariantc.errors import GraphError, InvariantError, number_between
from invariantc.graph.expression import Algebraic, terms_of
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
    X: Given,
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
    limit = resolve_limit(memory_limit)
    data = data_tensor(X, "detect", limit, allow_absent=sigma is None)
    alpha = number_between(alpha, "alpha", 0, 1)
    terms = None if graph is None else terms_of(graph)
    check_modes(data.modes, terms)
    dims, absent = tuple(mode.name for mode in data.modes) or None, data.absent
    sigma = None if sigma is None else number_between(sigma, "sigma", 0)
    legs = legs_of(terms, data.shape) if terms else ()
    statistic = ("eigenvalue" if legs else "invariant") if statistic is None else statistic

    # Given sigma, empty slices are data. Without it they say nothing.
    data, compaction = compacted(data) if sigma is None else (data, Compaction(data.shape, {}))
    context = Context(limit, rng, data)
    missing = 0
    with context.running():
        if statistic == "eigenvalue":
            evidence, missing = eigenvalue_test(data, terms, sigma, alpha, context)
        elif statistic != "invariant":
            raise InvariantError(
                f"statistic must be 'invariant' or 'eigenvalue'; got {statistic!r}."
            )
        elif legs:
            raise GraphError("an invariant needs a closed graph; this one has open legs.")
        elif sigma is None:
            evidence, missing = independence_test(data, compaction, terms, alpha, context)
        elif terms and is_melon(terms, data.ndim):
            evidence = energy_test(data, sigma, context)
        else:
            evidence = gaussian_test(data, terms, sigma, alpha, context)
    missing += absent - data.absent  # those of the slices that were dropped

    if sigma is None:
        null = "the entries are independent with mean zero, of any distribution and any variances"
    else:
        null = f"the entries are independent Gaussian noise with mean zero and sigma = {sigma:g}"
    allowed_for = [f"symmetrising {_listed(group, dims)}" for group in evidence.symmetric_modes]
    if centred := evidence.centred_modes:
        allowed_for.append(f"any centring along {_listed(centred, dims)}")
    if allowed_for:
        null += f", before {' and '.join(allowed_for)}"
    return Detection(
        **vars(evidence),
        detected=evidence.p_value <= alpha,
        alpha=alpha,
        null_hypothesis=null,
        statistic=statistic,
        missing=missing,
        dims=dims,
    )


def _listed(modes: tuple[int, ...], dims: tuple[str, ...] | None) -> str:
    names = ", ".join(dims[mode].removeprefix("mode ") if dims else str(mode) for mode in modes)
    return f"mode{'s' * (len(modes) > 1)} {names}"
