"""Ridge regression of any family, for one response or for several that share their features."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from invariantc.arrays import STEP_ROUNDING, Floats
from invariantc.arrays.system.blas import gram_matrix
from invariantc.models.measurement.responses import RegressionObjective
from invariantc.solvers.descents.objective import Descent, Iterate

_CG_TOLERANCE = 0.05  # of the gradient; the next Newton step changes the system anyway
_CG_STEPS = 50  # a cap for classes that nearly separate, where the system is ill conditioned


@dataclass(frozen=True)
class PrincipalFeatures:
    """Features along the principal axes of the samples that an objective fits.

    A Gaussian's Hessian is diagonal there, and for other families its diagonal is a preconditioner.

    Attributes
    ----------
    scores
        A row for each sample, those held out included. They are centred if there is an intercept.
    axes
        Orthonormal columns. Directions in which no fitted sample varies are left out.
    variances
        Of each column of ``scores``, over the fitted samples.
    """

    objective: RegressionObjective
    scores: Floats
    axes: Floats
    variances: Floats

    @classmethod
    def of(cls, objective: RegressionObjective, features: Floats) -> PrincipalFeatures:
        """From the smaller Gram matrix."""
        if objective.has_intercept:
            features = features - objective.weights @ features
        used = np.flatnonzero(objective.weights)
        rows = features[used]
        rows *= np.sqrt(objective.weights[used])[:, None]
        is_wide = rows.shape[1] > len(rows)
        variances, axes = np.linalg.eigh(gram_matrix(rows if is_wide else rows.T))
        kept = variances > STEP_ROUNDING * variances.max(initial=0)
        variances, axes = variances[kept], axes[:, kept]
        if is_wide:
            axes = rows.T @ (axes / np.sqrt(variances))
        return cls(objective, features @ axes, axes, variances)

    @cached_property
    def _squares(self) -> Floats:
        return np.square(self.scores)

    def zero(self) -> Floats:
        """Coefficients of the scores, with a column for each response if there are several."""
        return np.zeros(self.variances.shape + self.objective.targets.shape[1:])

    def fitted(
        self, start: Floats, alpha: float, max_iter: int, tol: float, basis: Floats | None = None
    ) -> Descent[Floats]:
        """By Newton's method, with preconditioned conjugate gradients for each step.

        With an orthonormal ``basis`` of combinations of the responses, the coefficients have a
        column for each of those.
        """
        objective, family = replace(self.objective, alpha=alpha), self.objective.family

        def measure(coefficients: Floats) -> Floats:
            by_response = coefficients.T if basis is None else basis @ coefficients.T
            return (by_response @ self.scores.T).T  # column-major, as the families like it

        def adjoint(values: Floats) -> Floats:
            return self.scores.T @ (values if basis is None else values @ basis)

        def newton_step(predictor: Floats, gradient: Floats) -> Floats:
            hessian = objective.hessian(predictor)
            own = hessian.diagonal if basis is None else hessian.diagonal @ basis**2
            floor = STEP_ROUNDING * self.variances * hessian.curvatures.sum()
            damping = (np.ones_like(start).T * (alpha + floor)).T.ravel()
            diagonal = (self._squares.T @ own).ravel() + damping

            def times(flat: Floats) -> Floats:
                pull = hessian.curvatures * hessian.contrasts(measure(flat.reshape(start.shape)))
                return np.asarray(adjoint(pull).ravel() + damping * flat)

            shape = start.size, start.size
            system = LinearOperator(shape, times, dtype=np.float64)
            inverse = LinearOperator(shape, lambda flat: flat / diagonal, dtype=np.float64)
            flat, _ = cg(system, gradient.ravel(), rtol=_CG_TOLERANCE, maxiter=_CG_STEPS, M=inverse)
            return np.asarray(flat).reshape(start.shape)

        def step(at: Iterate[Floats]) -> Iterate[Floats]:
            gradient = adjoint(objective.slopes(at.predictor)) + alpha * at.point
            if family.is_quadratic:
                change = (gradient.T / (self.variances + alpha)).T
            else:
                change = newton_step(at.predictor, gradient)
            return objective.damped(at, at.point - change, measure)

        last = objective.penalised(start, measure(start))
        for iteration in range(1, max_iter + 1):
            before, last = last, step(last)
            gain = before.loss - last.loss
            if family.is_quadratic or not gain > tol * last.misfit + objective.floor:
                return Descent(last, iteration, True)
        return Descent(last, max_iter, False)
