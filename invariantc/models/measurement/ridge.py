"""Ridge regression of any family, for one response or for several that share their features."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from invariantc.arrays import STEP_ROUNDING, Floats
from invariantc.models.measurement.responses import RegressionObjective
from invariantc.solvers.descents.objective import Descent, Iterate

_CG_TOLERANCE = 0.05  # of the gradient; the next Newton step changes the system anyway
_CG_STEPS = 50  # a cap for classes that nearly separate; a Gaussian needs one


@dataclass(frozen=True)
class PrincipalFeatures:
    """Features along the principal axes of the samples that an objective fits.

    A Gaussian's Hessian is diagonal there, and that diagonal preconditions the other families.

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
        variances, axes = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
        kept = variances > STEP_ROUNDING * variances.max(initial=0)
        variances, axes = variances[kept], axes[:, kept]
        if is_wide:
            axes = rows.T @ (axes / np.sqrt(variances))
        return cls(objective, features @ axes, axes, variances)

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
            measured = self.scores @ coefficients
            return measured if basis is None else measured @ basis.T

        def adjoint(values: Floats) -> Floats:
            return self.scores.T @ (values if basis is None else values @ basis)

        def step(at: Iterate[Floats]) -> Iterate[Floats]:
            curvatures = objective.curvatures(at.predictor)
            totals = curvatures.sum(axis=0) + STEP_ROUNDING**2
            means = totals if basis is None else totals @ basis**2
            diagonal = (np.multiply.outer(self.variances, means) + alpha).ravel()

            def hessian_times(flat: Floats) -> Floats:
                change = measure(flat.reshape(start.shape))
                if objective.has_intercept:  # which would follow the change
                    change -= (curvatures * change).sum(axis=0) / totals
                pull = curvatures * family.contrasts(at.predictor, change)
                if objective.has_intercept:
                    pull -= curvatures * (pull.sum(axis=0) / totals)
                return adjoint(pull).ravel() + (alpha + STEP_ROUNDING * diagonal) * flat

            gradient = (adjoint(objective.slopes(at.predictor)) + alpha * at.point).ravel()
            if family.is_quadratic:
                change = gradient / diagonal
            else:
                shape = start.size, start.size
                system = LinearOperator(shape, hessian_times, dtype=np.float64)
                inverse = LinearOperator(shape, lambda flat: flat / diagonal, dtype=np.float64)
                change = cg(system, gradient, rtol=_CG_TOLERANCE, maxiter=_CG_STEPS, M=inverse)[0]
            return objective.damped(at, at.point - change.reshape(start.shape), measure)

        last = objective.penalised(start, measure(start))
        for iteration in range(1, max_iter + 1):
            before, last = last, step(last)
            gain = before.loss - last.loss
            if family.is_quadratic or not gain > tol * last.misfit + objective.floor:
                return Descent(last, iteration, True)
        return Descent(last, max_iter, False)
