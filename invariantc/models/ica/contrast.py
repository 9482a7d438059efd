"""The last stage of ICA: rotate white data to the best value of a bounded-slope contrast.

Each source y gets its own score function, a polynomial in tanh(y) that is fitted to its density.
Degree 1 is the log-cosh contrast, with the sign and the weight that suit the source. Degree 3 also
follows skewness, sharp peaks and hard edges. An outlier's influence is bounded, as tanh is.

The search is L-BFGS over rotations. At independence the Hessian is diagonal in the angles between
pairs of sources, and that is its preconditioner.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats, epsilon
from invariantc.models.ica.gaussianity import negentropies_of
from invariantc.models.ica.sources import LOG_COSH, WITH_SOURCE, Sources
from invariantc.runtime.jit import compiled
from invariantc.solvers.outer_products import Components

_RIDGE = 1e-5  # a source with two values would otherwise get an infinite weight
_LBFGS_MEMORY = 8  # past steps; from 3 to 20 is usual, and the preconditioner does most of the work
_BACKTRACKS = 12  # halvings, to 1/4096 of a step, before its direction is given up
_LARGEST_ANGLE = 0.5  # radians in one step; at π/4 two sources are half way to changing places
_INTEGRAL_ROUNDINGS = 4  # of the sources' precision: the basis, a product, the tanh, and a margin


class _ScoreFit(NamedTuple):
    """The scores of some sources: a row for each, with the mean integral of each power of tanh.

    ``information`` estimates each source's Fisher information, less a Gaussian's 1. ``gradient``
    is the derivative of the contrast in the angle between each pair of sources.
    """

    coefficients: Floats
    integrals: Floats
    information: Floats
    gradient: Floats


@compiled
def _fitted_scores(
    means: Floats, with_source: Floats, degree: int, coefficients: Floats, information: Floats
) -> None:
    """The least-squares fit to each true score, which integration by parts makes possible."""
    system = np.empty((degree, degree + 1))
    for row in range(len(means)):
        own, crossed = means[row], with_source[row]
        for p in range(degree):
            for q in range(degree):
                linear = own[p + 1] * own[q + 1] + crossed[p] * crossed[q]
                system[p, q] = own[p + q + 2] - linear + _RIDGE * (p == q)
            # This is zero for a Gaussian, by Stein's identity.
            system[p, degree] = (p + 1) * (own[p] - own[p + 2]) - crossed[p]
        for p in range(degree):  # Gauss–Jordan elimination, of a positive definite matrix
            information[row] += system[p, degree] ** 2 / system[p, p]
            for q in range(degree):
                factor = (q != p) * system[q, p] / system[p, p]
                for column in range(degree + 1):
                    system[q, column] -= factor * system[p, column]
        for p in range(degree):
            coefficients[row, p] = system[p, degree] / system[p, p]


def _score_fit(sources: Sources, degree: int) -> _ScoreFit:
    means = sources.means()
    coefficients, information = np.zeros((sources.size, 3)), np.zeros(sources.size)
    _fitted_scores(means, means[:, WITH_SOURCE], degree, coefficients, information)
    integrals = means[:, [LOG_COSH, 0, LOG_COSH]] - means[:, :3] * (0, 1, 1 / 2)
    crossed = sources.with_cubics(coefficients)
    return _ScoreFit(coefficients, integrals, np.maximum(information, 0), crossed - crossed.T)


def _is_downhill(before: _ScoreFit, after: _ScoreFit, step: Floats, rounding: float) -> bool:
    """Where rounding hides the change of the contrast, its slopes at both ends tell."""
    change = np.vdot(before.coefficients, after.integrals - before.integrals)
    if abs(change) <= rounding * np.abs(before.coefficients).sum():
        change = np.vdot(before.gradient + after.gradient, step)
    return bool(change < 0)


def lbfgs_rotation(
    sources: Sources,
    start: Floats,
    degree: int,
    is_gaussian: NDArray[np.bool],
    max_iter: int,
    tol: float,
    least_negentropy: float | None = None,
) -> Components | None:
    """Rotate the basis until no angle between two sources has further than about ``tol`` to go.

    Steps are Cayley transforms. Pairs of Gaussian sources keep their angle. The result's weights
    are each source's Fisher information. There is none if a step leaves too little negentropy.
    """
    is_free = ~(is_gaussian[:, None] & is_gaussian)
    rounding = _INTEGRAL_ROUNDINGS * epsilon(sources.values.dtype)
    basis, fit = start, _score_fit(sources.turned(start), degree)
    gradient, identity = is_free * fit.gradient, np.eye(len(start))
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_LBFGS_MEMORY)
    for iteration in range(1, max_iter + 1):
        # Between Gaussian sources, sampling noise makes all the curvature that there is.
        curvatures = fit.information[:, None] + (fit.information + sources.size / sources.length)
        if (gradient * gradient / curvatures).max() < tol**2:
            return Components(fit.information, [basis], iteration, True)
        step = _two_loop_recursion(gradient, curvatures, history)
        step *= -min(1, _LARGEST_ANGLE / step.max())
        for _ in range(_BACKTRACKS):
            rotated = basis @ np.linalg.solve(identity - step / 2, identity + step / 2)
            its_fit = _score_fit(sources.turned(rotated), degree)
            if _is_downhill(fit, its_fit, step, rounding):
                break
            step /= 2
        else:
            if not history:  # not even the gradient leads down, so rounding is all that is left
                return Components(fit.information, [basis], iteration, True)
            history.clear()
            continue
        if least_negentropy and negentropies_of(sources).sum() < least_negentropy:
            return None
        basis, fit, previous = rotated, its_fit, gradient
        gradient = is_free * fit.gradient
        if (product := float(np.vdot(step, change := gradient - previous))) > 0:
            history.append((step, change, product))
        else:
            history.clear()
    return Components(fit.information, [basis], max_iter, False)


def _two_loop_recursion(
    gradient: Floats, curvatures: Floats, history: Sequence[tuple[Floats, Floats, float]]
) -> Floats:
    """The gradient times L-BFGS's inverse Hessian, from past steps and changes of gradient."""
    alphas = []
    for step, change, product in reversed(history):
        alphas.append(np.vdot(step, gradient) / product)
        gradient = gradient - alphas[-1] * change
    direction = gradient / curvatures
    for (step, change, product), alpha in zip(history, reversed(alphas)):
        direction += (alpha - np.vdot(change, direction) / product) * step
    return direction
