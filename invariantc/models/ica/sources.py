"""The passes of ICA over the samples: white data in a basis, and the means of functions of them.

A pass is two matrix products, one tanh and one compiled loop, in buffers that all passes share.
Products are in single precision unless the tolerance needs more. Sums are always in double.
"""

from __future__ import annotations

from math import ceil, log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats
from invariantc.runtime.jit import compiled_sums

Rows = NDArray[np.floating[Any]]
"""A row for each source, in either precision."""

_LONGEST_STRETCH = 1000  # samples; a product of more factors up to 2 could overflow

# What `stretch_sums` adds up for a source y and t = tanh y, by position: 1, t, …, t⁶, and these.
WITH_SOURCE = slice(7, 10)  # y t, y t², y t³
LOG_COSH, SOURCE, SQUARE, FOURTH = range(10, 14)  # log cosh y, y, y², y⁴


@compiled_sums
def _stretch_sums(sources: Rows, tanh: Rows, sums: Floats) -> None:
    length, count = sources.shape[1], sums.shape[1]
    for row in range(len(sources)):
        for stretch in range(count):
            start, stop = stretch * length // count, (stretch + 1) * length // count
            ys, ts = sources[row, start:stop], tanh[row, start:stop]
            t1 = t2 = t3 = t4 = t5 = t6 = yt1 = yt2 = yt3 = size = y1 = y2 = y4 = 0.0
            product = 1.0  # log cosh y = |y| − log(1 + |t|), and a stretch needs one logarithm
            for k in range(len(ys)):
                y, t = np.float64(ys[k]), np.float64(ts[k])
                square, cube = t * t, t * t * t
                t1, t2, t3 = t1 + t, t2 + square, t3 + cube
                t4, t5, t6 = t4 + square * square, t5 + square * cube, t6 + cube * cube
                yt1, yt2, yt3 = yt1 + y * t, yt2 + y * square, yt3 + y * cube
                y1, y2, y4 = y1 + y, y2 + y * y, y4 + (y * y) * (y * y)
                size, product = size + abs(y), product * (1 + abs(t))
            found = (float(len(ys)), t1, t2, t3, t4, t5, t6, yt1, yt2, yt3, size - log(product))
            for place, total in enumerate((*found, y1, y2, y4)):
                sums[row, stretch, place] = total


@compiled_sums
def _cubics(tanh: Rows, coefficients: Rows, scores: Rows) -> None:
    for row in range(len(tanh)):
        first, second, third = coefficients[row, 0], coefficients[row, 1], coefficients[row, 2]
        for k in range(tanh.shape[1]):
            t = tanh[row, k]
            scores[row, k] = t * (first + t * (second + t * third))


class Sources:
    """White data, with a row for each dimension, turned to one ``basis`` after another.

    Examples
    --------
    >>> sources = Sources(np.array([[1.0, -1.0, 1.0, -1.0]])).turned(np.eye(1))
    >>> sources.means()[0, [LOG_COSH, FOURTH]].round(3)
    array([0.434, 1.   ])
    """

    def __init__(self, white: Rows) -> None:
        self._white, (self.size, self.length) = white, white.shape
        buffers: list[Rows] = list(np.empty((3, *white.shape), white.dtype))
        self.values, self._tanh, self._work = buffers
        self.basis: Floats = np.empty(0)
        self._has_tanh = False
        self._means: Floats | None = None

    def turned(self, basis: Floats) -> Sources:
        """Itself, now with a source for each column. A basis must never be edited in place."""
        if basis is not self.basis:
            np.matmul(basis.T.astype(self._white.dtype), self._white, out=self.values)
            self.basis, self._has_tanh, self._means = basis, False, None
        return self

    @property
    def tanh(self) -> Rows:
        """Of the ``values``."""
        if not self._has_tanh:
            np.tanh(self.values, out=self._tanh)
            self._has_tanh = True
        return self._tanh

    def stretch_sums(self, least: int) -> Floats:
        """By source, by stretch of neighbouring samples, and by function."""
        count = max(min(least, self.length), ceil(self.length / _LONGEST_STRETCH))
        sums: Floats = np.empty((self.size, count, FOURTH + 1))
        _stretch_sums(self.values, self.tanh, sums)
        return sums

    def means(self) -> Floats:
        """By source and by function."""
        if self._means is None:
            self._means = self.stretch_sums(1).sum(axis=1) / self.length
        return self._means

    def crossed(self, functions: Rows) -> Floats:
        """The mean product of each source, by row, with each of these, by column."""
        return np.asarray(self.values @ functions.T / np.float64(self.length))

    def with_squares(self) -> Floats:
        """:meth:`crossed` with the squares of the sources."""
        return self.crossed(np.square(self.values, out=self._work))

    def with_cubics(self, coefficients: Floats) -> Floats:
        """:meth:`crossed` with a t + b t² + c t³, given a row (a, b, c) for each source."""
        _cubics(self.tanh, coefficients.astype(self.tanh.dtype), self._work)
        return self.crossed(self._work)
