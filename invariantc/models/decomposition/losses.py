"""The losses of ``CP``: what each takes, how it is fitted, and what a fitted value stands for."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from scipy.special import expit

from invariantc.arrays import Floats, Slices, source_of
from invariantc.errors import DataError
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.solvers.als import ModeConstraints
from invariantc.solvers.alternating import Alternation
from invariantc.solvers.cp.least_squares import Guess, least_squares_cp
from invariantc.solvers.cp.restarts import ALSOptions
from invariantc.solvers.cp.reweighting import HUBER, Huber, Logistic, Loss, Reweighted, typical_size
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.multilinear import only_observed
from invariantc.solvers.slices import slice_energies

_START_REACH = 3  # typical sizes of the entries, to which a robust fit's start clips them
_LOGISTIC_SLOPE = 4  # of the log-odds by the chance, at a half
_SCORES = ALSOptions(n_init=1, tol=1e-12)  # their problem is convex, and samples must not interact

Solved = tuple[Alternation, DecompositionProblem]
"""A fit, and the problem on which least squares would have made about the same errors."""


class SquaredError:
    """Least squares, which the other losses override.

    Attributes
    ----------
    is_nonnegative
        Whether its factors must be, in every mode.
    inverse_link
        The formula of :meth:`expected`, unless that is the identity.
    """

    is_nonnegative = False
    inverse_link: str | None = None

    def check(self, problem: DecompositionProblem) -> None:
        """Refuse entries that it cannot be of."""

    def solve(
        self,
        problem: DecompositionProblem,
        rank: int,
        options: ALSOptions,
        modes: ModeConstraints,
        guess: Guess | None,
        delete_diagonal: bool = False,
    ) -> Solved:
        """The best fit that is found."""
        tensor, context, observed = problem.tensor, problem.context, problem.observed
        found = least_squares_cp(
            tensor, rank, context, options, observed, modes, guess, delete_diagonal
        )
        return found, problem

    def scores(
        self, problem: DecompositionProblem, guess: Guess, modes: ModeConstraints, noise: float
    ) -> Floats:
        """The best matrix of mode 0, given the others and the ``noise`` that their fit left."""
        rank = next(each.shape[1] for each in guess if each is not None)
        return self.solve(problem, rank, _SCORES, modes, guess)[0].blocks[0]

    def expected(self, fitted: Floats) -> Floats:
        """The mean of entries at which the decomposition has these values."""
        return fitted

    def slice_errors(self, problem: DecompositionProblem, form: LowRank) -> Floats:
        """The sum of squares of each sample less its mean."""
        return form.slice_errors(problem.tensor, problem.observed, 0)


class Poisson(SquaredError):
    """Counts, whose mean is the decomposition."""

    is_nonnegative, _is_binary = True, False

    def check(self, problem: DecompositionProblem) -> None:
        if (
            least := problem.context.map_reduce(lambda _, v: v.min(), problem.tensor, 0.0, min)
        ) < 0:
            raise DataError(f"loss='poisson' needs counts, but X has {least * problem.unit:g}.")

    def solve(
        self,
        problem: DecompositionProblem,
        rank: int,
        options: ALSOptions,
        modes: ModeConstraints,
        guess: Guess | None,
        delete_diagonal: bool = False,
    ) -> Solved:
        from invariantc.solvers.cp.counts import (  # Numba is slow to import
            CountLikelihood,
            count_cp,
        )

        likelihood = CountLikelihood(
            problem.tensor, problem.context, self._is_binary, problem.observed, modes.fixed
        )
        return count_cp(likelihood, rank, options, guess), problem


class _Binary(SquaredError):
    def check(self, problem: DecompositionProblem) -> None:
        def others(_: Slices, values: Floats) -> list[float]:
            own = values[(values != 0) & (values * problem.unit != 1)]
            return list(own[:1] * problem.unit)

        if found := problem.context.map_reduce(
            others, problem.tensor, list[float](), is_enough=bool
        ):
            raise DataError(f"loss='bernoulli' needs entries of 0 and 1, but X has {found[0]:g}.")

    def slice_errors(self, problem: DecompositionProblem, form: LowRank) -> Floats:
        """At the absent entries of a sparse tensor, the chance is taken to be the small rate."""
        context, tensor = problem.context, source_of(problem.tensor)
        others = [source_of(form.residual(problem.tensor))]
        others += [] if problem.observed is None else [source_of(problem.observed)]

        def compute(_: Slices, values: Floats, residual: Floats, *seen: Floats) -> Floats:
            return (values - self.expected(values - residual)) * (seen[0] if seen else 1)

        errors = slice_energies(tensor.map_blocks(compute, context.scan_bytes, others), context)[0]
        if problem.is_sparse and problem.observed is None:
            errors += super().slice_errors(problem, form) - slice_energies(others[0], context)[0]
        return errors


class Occurrence(_Binary, Poisson):
    """Whether a count is above zero, where the decomposition is its mean."""

    _is_binary = True
    inverse_link = "1 - exp(-m)"

    def expected(self, fitted: Floats) -> Floats:
        return -np.expm1(-fitted)


class _ByReweighting(SquaredError, ABC):
    """From the least-squares fit of a surrogate, on to that of the loss."""

    _name: str
    _advice: str

    def _formed(self, problem: DecompositionProblem) -> DecompositionProblem:
        """A sparse tensor's zeros count too, unless they are missing."""
        is_complete = problem.observed is None
        return problem.dense(f"loss={self._name!r}", self._advice) if is_complete else problem

    @abstractmethod
    def _surrogate(self, problem: DecompositionProblem) -> DecompositionProblem: ...

    @abstractmethod
    def _descent(
        self,
        problem: DecompositionProblem,
        start: Alternation,
        modes: ModeConstraints,
        options: ALSOptions,
    ) -> tuple[Reweighted, Alternation]: ...

    @abstractmethod
    def _sample_loss(self, rank: int, entries: int, noise: float) -> Loss:
        """For a new sample, whose coordinates must not depend on the others."""

    def scores(
        self, problem: DecompositionProblem, guess: Guess, modes: ModeConstraints, noise: float
    ) -> Floats:
        problem, others = self._formed(problem), [each for each in guess if each is not None]
        count, rank = problem.shape[0], others[0].shape[1]
        loss = self._sample_loss(rank, problem.tensor.size // count, noise)
        descent = Reweighted(loss, problem.tensor, problem.observed, modes, problem.context)
        start = [np.zeros((count, rank)), *others]
        return descent.descend(start, _SCORES.max_iter, _SCORES.tol).blocks[0]

    def solve(
        self,
        problem: DecompositionProblem,
        rank: int,
        options: ALSOptions,
        modes: ModeConstraints,
        guess: Guess | None,
        delete_diagonal: bool = False,
    ) -> Solved:
        problem = self._formed(problem)
        first, _ = super().solve(self._surrogate(problem), rank, options, modes, guess)
        descent, found = self._descent(problem, first, modes, options)
        found = descent.descend(found.blocks, options.max_iter, options.tol)
        working = problem.with_tensor(descent.working_tensor(found.blocks))
        return replace(found, agreement=first.agreement), working


class Logit(_Binary, _ByReweighting):
    """Binary entries, whose log-odds are the decomposition."""

    _name, _advice = "bernoulli", "With nonnegative=True, it stays sparse."
    inverse_link = "1 / (1 + exp(-m))"

    def expected(self, fitted: Floats) -> Floats:
        return np.asarray(expit(fitted))

    def slice_errors(self, problem: DecompositionProblem, form: LowRank) -> Floats:
        return super().slice_errors(self._formed(problem), form)

    def _sample_loss(self, rank: int, entries: int, noise: float) -> Loss:
        return Logistic(0.5, rank / (rank + entries))

    def _surrogate(self, problem: DecompositionProblem) -> DecompositionProblem:
        context, observed = problem.context, problem.observed
        centred = context.map_blocks(lambda _, v: _LOGISTIC_SLOPE * (v - 0.5), problem.tensor)
        return problem.with_tensor(only_observed(centred, observed, context))

    def _descent(
        self,
        problem: DecompositionProblem,
        start: Alternation,
        modes: ModeConstraints,
        options: ALSOptions,
    ) -> tuple[Reweighted, Alternation]:
        """With one more entry at the mean rate for each parameter (Clogg and others, 1991)."""
        parameters = sum(factor.size for factor in start.blocks)
        rate = (problem.energy + 0.5) / (problem.count + 1)
        loss = Logistic(rate, parameters / (parameters + problem.count))
        return Reweighted(loss, problem.tensor, problem.observed, modes, problem.context), start


class Robust(_ByReweighting):
    """Huber's loss, with a scale that the residuals give."""

    _name, _advice = "huber", "Use loss='gaussian', or 'poisson' for counts."

    def _sample_loss(self, rank: int, entries: int, noise: float) -> Loss:
        return Huber(HUBER * noise or float(np.finfo(float).max))

    def _surrogate(self, problem: DecompositionProblem) -> DecompositionProblem:
        """Even under this loss, one huge entry would be worth a component of its own."""
        reach = _START_REACH * typical_size(problem.tensor, problem.context)
        clipped = problem.context.map_blocks(lambda _, v: v.clip(-reach, reach), problem.tensor)
        return problem.with_tensor(clipped)

    def _descent(
        self,
        problem: DecompositionProblem,
        start: Alternation,
        modes: ModeConstraints,
        options: ALSOptions,
    ) -> tuple[Reweighted, Alternation]:
        squares = Reweighted(
            Huber(np.inf), problem.tensor, problem.observed, modes, problem.context
        )
        return squares.with_scale(start, options)


LOSSES = "gaussian", "poisson", "bernoulli", "huber"


def loss_of(name: str, is_nonnegative: bool) -> SquaredError:
    """Log-odds need both signs, so nonnegative factors of binary data are rates."""
    if name == "bernoulli":
        return Occurrence() if is_nonnegative else Logit()
    return {"gaussian": SquaredError, "poisson": Poisson, "huber": Robust}[name]()
