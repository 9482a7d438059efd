"""The distributions of a response given its linear predictor, with their canonical links."""

import numpy as np
from scipy.special import expit, logit, logsumexp, xlogy

from invariantc.arrays import Floats

_TINY = 1e-12  # the least mean response or curvature, so that a logarithm or a step stays finite
_INTERCEPT_STEPS = 50  # Newton's method needs a few; as many bisections resolve 15 digits
_LONGEST_STEP = 2  # in log-odds; Newton's steps overshoot where the classes separate
_RATE_TOLERANCE = 1e-7  # of a class's share; the loss is then within its square of the least
_LARGEST_EXPONENT = 600.0  # exp overflows from 709.8, and sums of rates need room too


class Family:
    """An exponential family of a generalised linear model, with its canonical link.

    This class is the Gaussian family, which the others override. ``weights`` add up to 1.
    With several responses, ``y`` and the predictor have a column for each.
    """

    is_quadratic = True
    is_categorical = False

    def mean(self, predictor: Floats) -> Floats:
        """The expected response."""
        return predictor

    def curvature(self, predictor: Floats) -> Floats:
        """The second derivative of each loss by its predictor."""
        return np.ones_like(predictor)

    def shares(self, predictor: Floats) -> Floats | None:
        """The probabilities of classes that exclude each other, which couple their losses."""
        return None

    def losses(self, y: Floats, predictor: Floats) -> Floats:
        """Half of each response's deviance."""
        return np.square(predictor - y) / 2

    def intercept(self, y: Floats, predictor: Floats, weights: Floats) -> float:
        """The number that minimises the mean deviance when it is added to every predictor."""
        return float(weights @ (y - predictor))

    def intercepts(self, y: Floats, predictor: Floats, weights: Floats) -> Floats:
        """The same for each of several responses."""
        return np.array([self.intercept(*pair, weights) for pair in zip(y.T, predictor.T)])


class Binomial(Family):
    """Responses of 0 and 1, with the logit link."""

    is_quadratic = False
    is_categorical = True

    def mean(self, predictor: Floats) -> Floats:
        chances: Floats = expit(predictor)
        return chances

    def curvature(self, predictor: Floats) -> Floats:
        return self.mean(predictor) * self.mean(-predictor)

    def losses(self, y: Floats, predictor: Floats) -> Floats:
        losses: Floats = np.logaddexp(0, (1 - 2 * y) * predictor)
        return losses

    def intercept(self, y: Floats, predictor: Floats, weights: Floats) -> float:
        rate = float(np.clip(weights @ y, _TINY, 1 - _TINY))
        shift = float(logit(rate) - weights @ predictor)
        low, high = logit(rate) - predictor.max(), logit(rate) - predictor.min()
        for _ in range(_INTERCEPT_STEPS):
            chances = expit(predictor + shift)
            excess = float(weights @ chances) - rate
            if abs(excess) < _TINY * rate:
                break
            low, high = (low, shift) if excess > 0 else (shift, high)
            shift -= excess / max(float(weights @ (chances * (1 - chances))), _TINY)
            if not low < shift < high:  # Newton's steps overshoot where the classes separate
                shift = (low + high) / 2
        return shift


def _below_largest(predictor: Floats) -> Floats:
    """Each row less its largest entry. Column-major, which makes sums over short rows fast."""
    by_columns = np.asfortranarray(predictor)
    lowered: Floats = by_columns - by_columns.max(axis=1, keepdims=True)
    return lowered


class Multinomial(Family):
    """One of several classes, as a row with a single 1. The mean is the predictor's softmax."""

    is_quadratic = False
    is_categorical = True

    def mean(self, predictor: Floats) -> Floats:
        odds = np.exp(_below_largest(predictor))
        chances: Floats = odds / odds.sum(axis=1, keepdims=True)
        return chances

    def curvature(self, predictor: Floats) -> Floats:
        """The first term of the Hessian diag(p) − p pᵀ."""
        return self.mean(predictor)

    def shares(self, predictor: Floats) -> Floats:
        return self.mean(predictor)

    def losses(self, y: Floats, predictor: Floats) -> Floats:
        lowered = _below_largest(predictor)
        losses: Floats = y * (np.log(np.exp(lowered).sum(axis=1, keepdims=True)) - lowered)
        return losses

    def intercepts(self, y: Floats, predictor: Floats, weights: Floats) -> Floats:
        """By Newton's method, damped as Levenberg's is. They add up to zero."""
        rates, roots = np.maximum(weights @ y, _TINY), np.sqrt(weights)
        start = np.log(rates) - weights @ predictor
        odds, shift = np.exp(_below_largest(predictor + start)), np.zeros_like(start)
        for _ in range(_INTERCEPT_STEPS):
            factors = np.exp(shift)
            totals = odds @ factors
            expected = factors * ((weights / totals) @ odds)
            if (largest := np.abs(expected - rates).max()) < _RATE_TOLERANCE:
                break
            rows = odds * (roots / totals)[:, None]
            coupling = rows.T @ rows * np.outer(factors, factors)
            hessian = np.diag(expected + largest / _LONGEST_STEP) - coupling
            shift += np.linalg.solve(hessian, rates - expected)
        return np.asarray(start + shift - np.mean(start + shift))


class Poisson(Family):
    """Counts, with the logarithm as link."""

    is_quadratic = False

    def mean(self, predictor: Floats) -> Floats:
        rates: Floats = np.exp(np.minimum(predictor, _LARGEST_EXPONENT))
        return rates

    def curvature(self, predictor: Floats) -> Floats:
        return self.mean(predictor)

    def losses(self, y: Floats, predictor: Floats) -> Floats:
        losses: Floats = np.maximum(xlogy(y, y) - y * predictor + self.mean(predictor) - y, 0)
        return losses

    def intercept(self, y: Floats, predictor: Floats, weights: Floats) -> float:
        count = max(float(weights @ y), _TINY * float(y.max()))
        return float(np.log(count) - logsumexp(predictor, b=weights))


FAMILIES = {"gaussian": Family(), "binomial": Binomial(), "poisson": Poisson()}
