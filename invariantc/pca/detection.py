"""``detect``: is there a signal in this tensor?"""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from invariantc.compiler.spec import statistic_shape
from invariantc.errors import GraphError, number_between
from invariantc.graph.expression import Algebraic, terms_of
from invariantc.pca.calibration import Evidence
from invariantc.pca.known_noise import gaussian_test
from invariantc.pca.randomness import Seed, side_generator
from invariantc.pca.unknown_noise import independence_test
from invariantc.pca.workspace import Workspace, data_tensor


@dataclass(frozen=True)
class Detection(Evidence):
    """The result of :func:`detect`.

    Attributes
    ----------
    detected : bool
        Whether ``p_value <= alpha``.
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
    missing : int
        The number of NaN entries, which were left out.
    """

    detected: bool
    alpha: float
    null_hypothesis: str
    missing: int

    def __str__(self) -> str:
        verdict = "signal detected" if self.detected else "no signal detected"
        p_value = f"p = {self.p_value:.3g}" if self.p_value > 1e-300 else "p < 1e-300"
        return f"{verdict} at alpha = {self.alpha:g} ({p_value}, z = {self.z_score:.4g})"


def detect(
    X: ArrayLike,
    graph: Algebraic | None = None,
    sigma: float | None = None,
    alpha: float = 0.01,
    rng: Seed = None,
    memory_limit: float | None = None,
) -> Detection:
    """Test a tensor of order 3 or more for a signal.

    Parameters
    ----------
    X
        Real entries. Without ``sigma``, NaN marks a missing one.
    graph
        A closed graph or a sum of them. By default, several of degree up to 4 are combined.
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

    Examples
    --------
    >>> import invariantc as ic
    >>> X, _ = ic.spiked_tensor((30, 30, 30), beta=30, rng=1)
    >>> ic.detect(X).detected
    True
    """
    data = data_tensor(X, "detect")
    alpha = number_between(alpha, "alpha", 0, 1)
    space, random = Workspace(memory_limit), side_generator(rng)
    terms = None if graph is None else terms_of(graph)
    if terms and statistic_shape(terms, data.shape):
        raise GraphError("detect needs a closed graph; this one has open legs.")

    if sigma is None:
        evidence, missing = independence_test(data, terms, alpha, random, space)
        null = "the entries are independent with mean zero, of any distribution and any variances"
    else:
        sigma = number_between(sigma, "sigma", 0)
        evidence, missing = gaussian_test(data, terms, sigma, alpha, random, space), 0
        null = f"the entries are independent Gaussian noise with mean zero and sigma = {sigma:g}"
    treatments = [f"symmetrising modes {_listed(group)}" for group in evidence.symmetric_modes]
    if centred := evidence.centred_modes:
        treatments.append(f"any centring along mode{'s' * (len(centred) > 1)} {_listed(centred)}")
    if treatments:
        null += f", before {' and '.join(treatments)}"
    return Detection(
        **vars(evidence),
        detected=evidence.p_value <= alpha,
        alpha=alpha,
        null_hypothesis=null,
        missing=missing,
    )


def _listed(modes: tuple[int, ...]) -> str:
    return ", ".join(map(str, modes))
