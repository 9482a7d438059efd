"""``detect``: is there a signal in this tensor?"""

from dataclasses import asdict, dataclass, replace
from typing import Any, get_args

import numpy as np

from invariantc.arrays import Given
from invariantc.arrays.modes import check_modes, mode_titles
from invariantc.arrays.reductions import check_finite
from invariantc.arrays.system.memory import resolve_limit
from invariantc.errors import GraphError, InvariantError, number_between, one_of
from invariantc.graph.expression import Algebraic, real_terms
from invariantc.pca.beyond import Nuisance, beyond_of
from invariantc.pca.cuts import legs_of
from invariantc.pca.detect.calibration import Evidence
from invariantc.pca.detect.selection import Statistic, Terms, graph_test, modelled_test
from invariantc.pca.inputs import data_tensor
from invariantc.pca.noise.model import Correlated, NoiseModel, given_modes
from invariantc.pca.recover.whitening import TOO_SMALL, WhitenedProblem
from invariantc.runtime.context import Context
from invariantc.runtime.seeds import Seed
from invariantc.summaries.summary import Summarised, Summary
from invariantc.summaries.tables import record_frame
from invariantc.theory.law import upper_quantile

_STATISTICS = {"eigenvalue": "top eigenvalues", "fit": "the best rank-one fit"}


@dataclass(frozen=True)
class Detection(Evidence, Summarised):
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
        ``"invariant"``, ``"eigenvalue"`` or ``"fit"``. By default, the one with the stronger
        evidence, to which the z-score and the calibration belong.
    null_scores : tuple of float
        The z-scores of the sign flips or simulated tensors, if any were drawn.
    null_skewness : float or None
        That of the shifted gamma, if one gave the p-value.
    missing : int
        The number of missing entries, which were left out.
    dims : tuple of str, or None
        The name of each mode, if the tensor has names.
    correlated_modes : tuple of int
        The modes along which the noise was allowed to be correlated.
    ordered_modes : tuple of int
        Those of them in which that correlation must be stationary, in the order of the slices.
    identifiable : bool
        False if the tensor is too small to tell a signal from such noise. Nothing is then detected.
    """

    detected: bool
    alpha: float
    null_hypothesis: str
    statistic: Statistic
    missing: int
    dims: tuple[str, ...] | None = None
    correlated_modes: tuple[int, ...] = ()
    ordered_modes: tuple[int, ...] = ()
    identifiable: bool = True

    def summary(self) -> Summary:
        """The verdict, what it rules out, and how it was reached."""
        graphs = self.graphs
        rows = {
            "modes": list(self.dims or ()),
            "null hypothesis": self.null_hypothesis,
            "correlated noise": mode_titles(self.dims, self.correlated_modes),
            "statistic": _STATISTICS.get(self.statistic, "trace invariants"),
            "graphs": len(graphs) if graphs[4:] else "  ".join(graphs),
            "p-value from": self.calibration,
            "missing entries": self.missing or None,
        }
        return Summary.of(self, rows)

    def to_frame(self) -> Any:
        """A pandas table of one row with the attributes, and modes by their names."""
        record: dict[str, Any] = {"detected": self.detected} | asdict(self)
        del record["null_scores"]
        for name in "centred_modes", "correlated_modes", "ordered_modes":
            record[name] = tuple(mode_titles(self.dims, record[name]))
        return record_frame(record)

    def __str__(self) -> str:
        if not self.identifiable:
            return f"no verdict: {TOO_SMALL}"
        outcome = "signal detected" if self.detected else "no signal detected"
        p_value = f"p = {self.p_value:.3g}" if self.p_value > 1e-300 else "p < 1e-300"
        return f"{outcome} at alpha = {self.alpha:g} ({p_value}, z = {self.z_score:.4g})"

    def plot(self, *, ax: Any = None) -> Any:
        """A matplotlib ``Figure`` of the z-score against its law under the null hypothesis."""
        from invariantc.plot.charts import detection_figure

        skewness, scores = self.null_skewness, np.array(self.null_scores)
        critical = None
        if skewness is not None:
            critical = upper_quantile(self.alpha, skewness)
        elif len(scores) * self.alpha >= 1:
            critical = float(np.quantile(scores, 1 - self.alpha))
        return detection_figure(
            self.z_score, skewness, scores, critical, str(self), self.calibration, ax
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
    correlated: Correlated = "auto",
    beyond: Any = None,
) -> Detection:
    """Test a tensor of order 3 or more for a signal.

    Parameters
    ----------
    X
        Real entries, dense or sparse. Without ``sigma``, NaN marks a missing one.
    graph
        A graph or a sum of them. By default, several of degree up to 4 are combined.
    sigma
        If given, the null hypothesis is Gaussian noise of this size. If not, it is noise of
        mean zero and any distribution, which may be ``correlated``.
    alpha
        The chance of a false alarm.
    rng
        A seed or a NumPy ``Generator``, for the search and for any simulation.
    memory_limit
        Working memory in bytes beside the input.
    statistic
        ``"invariant"`` tests the graph's value. ``"eigenvalue"`` tests the top eigenvalue of its
        cut in every mode, by default the pillows': that sees weaker spikes, but takes about 200
        evaluations. ``"fit"`` tests the best rank-one fit, and sees the weakest single spike.
        ``None`` joins the fit and the invariants. With ``sigma`` or a ``graph`` it is the
        invariant, or the eigenvalue if the graph is a cut.
    correlated
        The modes along which noise may be correlated, by position or by name; ``()`` for none.
        ``"auto"`` finds them from the data, unless ``sigma`` or a ``graph`` is given.
    beyond
        What is of no interest: ``"mean"``, ``"main effects"``, a fitted decomposition, or what
        :func:`recover` or :func:`recover_all` gave. Only the rest is tested.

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
    terms = None if graph is None else real_terms(graph)
    check_modes(data.modes, terms)
    dims = tuple(mode.name for mode in data.modes) or None
    sigma = None if sigma is None else number_between(sigma, "sigma", 0)
    statistic = _checked_statistic(statistic, terms, data.shape, sigma)
    given = given_modes(correlated, data, can_seek=sigma is None and terms is None)
    if given and sigma is not None:
        raise InvariantError("sigma is the size of independent noise; leave it or correlated out.")

    if given == () and statistic not in ("fit", None):
        data, nuisance = beyond_of(data, beyond, limit)
        evidence, missing = graph_test(data, terms, statistic, sigma, alpha, rng, limit)
        noise = NoiseModel.independent(data)
    else:
        if sigma is not None:
            check_finite(data, Context(limit, data=data).scan_bytes)
        problem = WhitenedProblem(data, given, beyond, None, rng, limit)
        statistic, evidence, modes = modelled_test(
            problem, terms, statistic, sigma, alpha, given is None
        )
        missing, nuisance = problem.data.missing, problem.nuisance
        noise = replace(problem.noise, modes=modes)
    return Detection(
        **vars(evidence),
        detected=evidence.p_value <= alpha,
        alpha=alpha,
        null_hypothesis=_null_hypothesis(evidence, noise, nuisance, sigma, dims),
        statistic=statistic,
        missing=missing,
        dims=dims,
        correlated_modes=noise.modes,
        ordered_modes=noise.white.stationary,
        identifiable=noise.white.is_identifiable,
    )


def _checked_statistic(
    statistic: Statistic | None, terms: Terms, shape: tuple[int, ...], sigma: float | None
) -> Statistic | None:
    """``None`` stands for the fit and the invariants together."""
    legs = legs_of(terms, shape) if terms else ()
    if statistic is None:
        return "eigenvalue" if legs else None if terms is None and sigma is None else "invariant"
    one_of(statistic, "statistic", get_args(Statistic))
    if statistic == "invariant" and legs:
        raise GraphError("an invariant needs a closed graph; this one has open legs.")
    if statistic == "fit" and terms is not None:
        raise InvariantError("the best fit needs no graph; give a graph or statistic='fit'.")
    return statistic


def _null_hypothesis(
    evidence: Evidence,
    noise: NoiseModel,
    nuisance: Nuisance | None,
    sigma: float | None,
    dims: tuple[str, ...] | None,
) -> str:
    if sigma is None:
        null = "the entries are independent with mean zero, of any distribution and any variances"
    else:
        null = f"the entries are independent Gaussian noise with mean zero and sigma = {sigma:g}"
    ordered = noise.white.stationary
    allowed_for = [f"symmetrising {_listed(group, dims)}" for group in evidence.symmetric_modes]
    for what, modes in [
        ("any linear map", tuple(mode for mode in noise.modes if mode not in ordered)),
        ("any stationary filter", ordered),
        ("any centring", tuple(m for m in evidence.centred_modes if m not in noise.modes)),
    ]:
        allowed_for += [f"{what} along {_listed(modes, dims)}"] * bool(modes)
    if allowed_for:
        null += f", before {' and '.join(allowed_for)}"
    return f"beyond {nuisance.description}, {null}" if nuisance else null


def _listed(modes: tuple[int, ...], dims: tuple[str, ...] | None) -> str:
    names = ", ".join(dims[mode].removeprefix("mode ") if dims else str(mode) for mode in modes)
    return f"mode{'s' * (len(modes) > 1)} {names}"
