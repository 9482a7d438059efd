"""ALS from several starts at once. On a small tensor a sweep of all costs about that of one."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, islice, pairwise

import numpy as np

from invariantc.arrays import Floats
from invariantc.solvers.als import LeastSquares
from invariantc.solvers.alternating import Alternation, Course
from invariantc.solvers.cp.restarts import CONFIRMING_SWEEPS, SCREENING_SWEEPS, ALSOptions

_HARD = 30  # sweeps; where starts take more, those that confirm the best are usually wanted too


class Lockstep:
    """Descents that all move on to ``options.tol`` while any of them is asked to.

    Each takes the steps that :meth:`LeastSquares.descend` would. With ``speculates``, as many
    starts again join those of a slow problem before they are asked for.
    """

    def __init__(
        self,
        problem: LeastSquares,
        starts: Iterable[Sequence[Floats]],
        options: ALSOptions,
        speculates: bool = True,
    ) -> None:
        self._problem, self._starts, self._options = problem, iter(starts), options
        ends = accumulate(problem.implicit.shape, initial=0)
        self._cuts = [slice(*pair) for pair in pairwise(ends)]
        self._courses: list[Course] = []
        self._points: list[tuple[Floats, Floats]] = []  # the last two, a mode below another
        self._told: dict[int, int] = {}
        self._has_spare = speculates and options.n_init > 1

    def advanced(self, number: int, sweeps: int, tol: float) -> Alternation | None:
        if number == len(self._courses):
            self._join()
        if number >= len(self._courses):
            return None
        course, goal = self._courses[number], self._told.get(number, 0) + sweeps
        while not course.is_over and course.iterations < goal:
            is_early = self._has_spare and course.iterations < _HARD
            if self._has_spare and not is_early:
                self._join()
            self._move(number, min(goal, _HARD) if is_early else goal)
        self._told[number] = course.iterations
        return course.at([self._points[number][0][cut].copy() for cut in self._cuts])

    def _join(self) -> None:
        self._has_spare = self._has_spare and not self._courses
        for start in islice(self._starts, self._options.n_init):
            self._courses.append(Course(self._options.tol, self._problem.floor, "if slow"))
            self._points.append((np.concatenate(start),) * 2)

    def _move(self, number: int, goal: int) -> None:
        """Until that descent has so many sweeps or ends, or half of those with it are done."""
        most = min(SCREENING_SWEEPS, self._options.max_iter)
        most += min(CONFIRMING_SWEEPS, self._options.max_iter)

        def is_moving(k: int) -> bool:
            course = self._courses[k]
            return not course.is_over and course.iterations < (goal if k == number else most)

        # Each width has a program of its own, so those that are done fill up to a power of two.
        members = sorted(range(len(self._courses)), key=is_moving, reverse=True)
        moving = sum(map(is_moving, members))
        members = members[: 1 << (moving - 1).bit_length()]
        courses = [self._courses[k] for k in members]
        point, previous = map(np.array, zip(*(self._points[k] for k in members)))
        losses = np.array([course.loss if course.iterations else 0.0 for course in courses])
        places = list(range(moving))
        while is_moving(number) and 2 * len(places) > len(members):
            momenta = np.array([course.momentum for course in courses])[:, np.newaxis, np.newaxis]
            ahead = point + momenta * (point - previous)
            factors = [ahead[:, cut] for cut in self._cuts]
            losses, weakest = self._problem.swept(factors, losses)
            proposal, is_kept = np.concatenate(factors, axis=1), [False] * len(members)
            for place, loss, least in zip(range(moving), losses.tolist(), weakest.tolist()):
                is_kept[place] = place in places and courses[place].keeps(loss, least)
            if not all(is_kept):
                np.copyto(proposal, point, where=~np.array(is_kept)[:, np.newaxis, np.newaxis])
            previous, point = point, proposal
            places = [place for place in places if is_moving(members[place])]
        for place in range(moving):
            self._points[members[place]] = point[place], previous[place]
