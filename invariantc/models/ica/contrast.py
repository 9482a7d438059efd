"""The last stage of ICA: rotate white data to the best value of a bounded-slope contrast.

Each source y gets its own score function, a polynomial in tanh(y) that is fitted to its density.
Degree 1 is the log-cosh contrast, with the sign and the weight that suit the source. Degree 3 also
follows skewness, sharp peaks and hard edges. An outlier's influence is bounded, as tanh is.

The search is L-BFGS over rotations. At independence the Hessian is diagonal in the angles between
pairs of sources, and that is its preconditioner.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats
from invariantc.graph.dsl import Tensor, indices
from invariantc.graph.expression import contract
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import mode_products
from invariantc.solvers.outer_products import Components

_RIDGE = 1e-5  # a source with two values would otherwise get an infinite weight
_LBFGS_MEMORY = 8  # past steps; from 3 to 20 is usual, and the preconditioner does most of the work
_BACKTRACKS = 12  # halvings, to 1/4096 of a step, before its direction is given up
_LARGEST_ANGLE = 0.5  # radians in one step; at π/4 two sources are half way to changing places

s, r, q = indices("s r q")
_Y, _H, _G = (Tensor(2, name=name) for name in "YHG")


@dataclass(frozen=True)
class _ScoreFit:
    """The scores of some sources: a row for each, with the mean integral of each power of tanh.

    ``information`` estimates each source's Fisher information, less a Gaussian's 1. ``gradient``
    is the derivative of the contrast in the angle between each pair of sources.
    """

    coefficients: Floats
    integrals: Floats
    information: Floats
    gradient: Floats


class _Contrast:
    """The programs that fit score functions of one degree to sources of one shape."""

    def __init__(self, shape: tuple[int, ...], degree: int, context: Context) -> None:
        self._degree, shapes = degree, dict.fromkeys("HY", shape)
        powers = [reduce(mul, [_H[s, r]] * power) for power in range(1, 2 * degree + 1)]
        sums = [*powers, *(_Y[s, r] * power for power in powers[:degree])]
        means = [contract(each, out=r) / shape[0] for each in sums]
        self._means = context.compile("moments of tanh", means, shapes)
        crossed = contract(_G[s, r] * _Y[s, q], out=(r, q)) / shape[0]
        self._crossed = context.compile("scores by sources", crossed, dict.fromkeys("GY", shape))

    def fit(self, sources: Floats) -> _ScoreFit:
        """The least-squares fit to each true score, which integration by parts makes possible."""
        tanh, powers = np.tanh(sources), np.arange(1, self._degree + 1)
        means = np.column_stack(self._means.run({"H": tanh, "Y": sources}))
        moments = np.column_stack([np.ones(len(means)), means[:, : -self._degree]])
        own, with_source = moments[:, powers], means[:, -self._degree :]
        # Each of these is zero for a Gaussian, by Stein's identity.
        excesses = powers * (moments[:, powers - 1] - moments[:, powers + 1]) - with_source
        covariances = moments[:, powers[:, None] + powers] + _RIDGE * np.eye(self._degree)
        for part in own, with_source:
            covariances -= part[:, :, None] * part[:, None, :]
        coefficients = np.linalg.solve(covariances, excesses[:, :, None])[:, :, 0]

        integrals = [np.zeros(len(means)), _mean_log_cosh(sources, tanh)]
        for power in powers[1:]:
            integrals.append(integrals[-2] - moments[:, power - 1] / (power - 1))
        information = np.maximum((coefficients * excesses).sum(axis=1), 0)
        gradient = self._gradient(sources, tanh, coefficients)
        return _ScoreFit(coefficients, np.column_stack(integrals[1:]), information, gradient)

    def _gradient(self, sources: Floats, tanh: Floats, coefficients: Floats) -> Floats:
        scores = tanh * coefficients[:, -1]
        for coefficient in coefficients.T[-2::-1]:
            scores += coefficient
            scores *= tanh
        [crossed] = self._crossed.run({"G": scores, "Y": sources})
        return crossed.T - crossed


def _mean_log_cosh(sources: Floats, tanh: Floats) -> Floats:
    work = np.abs(tanh)
    correction = np.log1p(work, out=work).mean(axis=0)
    means: Floats = np.abs(sources, out=work).mean(axis=0) - correction
    return means


def lbfgs_rotation(
    white: Floats,
    start: Floats,
    degree: int,
    is_gaussian: NDArray[np.bool],
    context: Context,
    max_iter: int,
    tol: float,
) -> Components:
    """Rotate the basis until no angle between two sources has further than about ``tol`` to go.

    Steps are Cayley transforms. Pairs of Gaussian sources keep their angle. The result's weights
    are each source's Fisher information.
    """
    contrast, is_free = _Contrast(white.shape, degree, context), ~np.outer(is_gaussian, is_gaussian)
    shapes = {"T": white.shape, "U1": start.shape}
    project = context.compile("sources", mode_products(2, (1,)), shapes)

    def fit_at(basis: Floats) -> _ScoreFit:
        return contrast.fit(project.run({"T": white, "U1": basis})[0])

    basis, fit = start, fit_at(start)
    gradient, identity = is_free * fit.gradient, np.eye(len(start))
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_LBFGS_MEMORY)
    for iteration in range(1, max_iter + 1):
        # Between Gaussian sources, sampling noise makes all the curvature that there is.
        curvatures = fit.information[:, None] + fit.information + len(basis) / len(white)
        if np.abs(gradient / np.sqrt(curvatures)).max() < tol:
            return Components(fit.information, [basis], iteration, True)
        step = -_two_loop_recursion(gradient, curvatures, history)
        step *= min(1, _LARGEST_ANGLE / np.abs(step).max())
        for _ in range(_BACKTRACKS):
            rotated = basis @ np.linalg.solve(identity - step / 2, identity + step / 2)
            its_fit = fit_at(rotated)
            if np.vdot(fit.coefficients, its_fit.integrals - fit.integrals) < 0:
                break
            step /= 2
        else:
            if not history:  # not even the gradient leads down, so rounding is all that is left
                return Components(fit.information, [basis], iteration, True)
            history.clear()
            continue
        basis, fit, previous = rotated, its_fit, gradient
        gradient = is_free * fit.gradient
        if np.vdot(step, gradient - previous) > 0:
            history.append((step, gradient - previous))
        else:
            history.clear()
    return Components(fit.information, [basis], max_iter, False)


def _two_loop_recursion(
    gradient: Floats, curvatures: Floats, history: Sequence[tuple[Floats, Floats]]
) -> Floats:
    """The gradient times L-BFGS's inverse Hessian, from past steps and changes of gradient."""
    alphas = []
    for step, change in reversed(history):
        alphas.append(np.vdot(step, gradient) / np.vdot(step, change))
        gradient = gradient - alphas[-1] * change
    direction = gradient / curvatures
    for (step, change), alpha in zip(history, reversed(alphas)):
        direction += (alpha - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction
