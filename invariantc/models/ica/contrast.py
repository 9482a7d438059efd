"""The robust finish of ICA: rotate white data to the best value of a bounded-slope contrast.

Each source y gets its own score function, a polynomial in tanh(y) that is fitted to its density.
Degree 1 is the log-cosh contrast, with the sign and the weight that suit the source. Degree 3 also
follows skewness, sharp peaks and hard edges. No outlier can pull harder than tanh allows.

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
_MEMORY = 8
_HALVINGS = 12
_LONGEST_TURN = 0.5

s, r, q = indices("s r q")
_Y, _H, _G = (Tensor(2, name=name) for name in "YHG")


@dataclass(frozen=True)
class _Fit:
    """The scores of some sources: a row for each, with the mean integral of each power of tanh.

    ``information`` estimates each source's Fisher information, less a Gaussian's 1. ``gradient``
    is the slope of the contrast in the angle between each pair of sources.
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

    def fit(self, sources: Floats) -> _Fit:
        """The least-squares fit to each true score, which integration by parts makes possible."""
        squashed, powers = np.tanh(sources), np.arange(1, self._degree + 1)
        means = np.column_stack(self._means.run({"H": squashed, "Y": sources}))
        moments = np.column_stack([np.ones(len(means)), means[:, : -self._degree]])
        own, with_source = moments[:, powers], means[:, -self._degree :]
        # Each of these is zero for a Gaussian, by Stein's identity.
        gaps = powers * (moments[:, powers - 1] - moments[:, powers + 1]) - with_source
        covariances = moments[:, powers[:, None] + powers] + _RIDGE * np.eye(self._degree)
        for part in own, with_source:
            covariances -= part[:, :, None] * part[:, None, :]
        coefficients = np.linalg.solve(covariances, gaps[:, :, None])[:, :, 0]

        integrals = [np.zeros(len(means)), _mean_log_cosh(sources, squashed)]
        for power in powers[1:]:
            integrals.append(integrals[-2] - moments[:, power - 1] / (power - 1))
        information = np.maximum((coefficients * gaps).sum(axis=1), 0)
        gradient = self._gradient(sources, squashed, coefficients)
        return _Fit(coefficients, np.column_stack(integrals[1:]), information, gradient)

    def _gradient(self, sources: Floats, squashed: Floats, coefficients: Floats) -> Floats:
        scores = squashed * coefficients[:, -1]
        for coefficient in coefficients.T[-2::-1]:
            scores += coefficient
            scores *= squashed
        [crossed] = self._crossed.run({"G": scores, "Y": sources})
        return crossed.T - crossed


def _mean_log_cosh(sources: Floats, squashed: Floats) -> Floats:
    work = np.abs(squashed)
    correction = np.log1p(work, out=work).mean(axis=0)
    means: Floats = np.abs(sources, out=work).mean(axis=0) - correction
    return means


def rotate(
    white: Floats,
    start: Floats,
    degree: int,
    idle: NDArray[np.bool],
    context: Context,
    max_iter: int,
    tol: float,
) -> Components:
    """Turn the basis until no angle between two sources has further than about ``tol`` to go.

    The ``idle`` sources are not turned against each other. Weights are each source's information.
    """
    contrast, turns = _Contrast(white.shape, degree, context), ~np.outer(idle, idle)
    shapes = {"T": white.shape, "U1": start.shape}
    project = context.compile("sources", mode_products(2, (1,)), shapes)

    def fit_at(basis: Floats) -> _Fit:
        return contrast.fit(project.run({"T": white, "U1": basis})[0])

    basis, fit = start, fit_at(start)
    gradient, identity = turns * fit.gradient, np.eye(len(start))
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    for iteration in range(1, max_iter + 1):
        # Between Gaussian sources, sampling noise makes all the curvature that there is.
        curvatures = fit.information[:, None] + fit.information + len(basis) / len(white)
        if np.abs(gradient / np.sqrt(curvatures)).max() < tol:
            return Components(fit.information, [basis], iteration, True)
        step = -_quasi_newton(gradient, curvatures, history)
        step *= min(1, _LONGEST_TURN / np.abs(step).max())
        for _ in range(_HALVINGS):
            turned = basis @ np.linalg.solve(identity - step / 2, identity + step / 2)
            its_fit = fit_at(turned)
            if np.vdot(fit.coefficients, its_fit.integrals - fit.integrals) < 0:
                break
            step /= 2
        else:
            if not history:  # not even the gradient leads down, so rounding is all that is left
                return Components(fit.information, [basis], iteration, True)
            history.clear()
            continue
        basis, fit, previous = turned, its_fit, gradient
        gradient = turns * fit.gradient
        if np.vdot(step, gradient - previous) > 0:
            history.append((step, gradient - previous))
        else:
            history.clear()
    return Components(fit.information, [basis], max_iter, False)


def _quasi_newton(
    gradient: Floats, curvatures: Floats, history: Sequence[tuple[Floats, Floats]]
) -> Floats:
    """The inverse Hessian that the past steps and changes of gradient imply, applied."""
    shares = []
    for step, change in reversed(history):
        shares.append(np.vdot(step, gradient) / np.vdot(step, change))
        gradient = gradient - shares[-1] * change
    direction = gradient / curvatures
    for (step, change), share in zip(history, reversed(shares)):
        direction += (share - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction
