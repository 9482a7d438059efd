"""Simulating the spiked model."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from invariantc.compiler.machine import ENTRY_BYTES
from invariantc.compiler.spec import checked_shape
from invariantc.errors import InvariantError, LimitError, ShapeError, number_between
from invariantc.pca.randomness import Seed, generator
from invariantc.runtime.arrays import Floats
from invariantc.runtime.memory import resolve_limit
from invariantc.theory.model import noise_symmetry
from invariantc.theory.noise import gaussian_noise


def spiked_tensor(
    shape: Sequence[int],
    beta: float,
    noise: str = "iid",
    symmetric_spike: bool | None = None,
    rng: Seed = None,
) -> tuple[Floats, tuple[Floats, ...]]:
    """Draw X = beta u_1 ⊗ ... ⊗ u_k + Z, with random unit vectors and standard Gaussian noise.

    Parameters
    ----------
    noise
        ``"iid"``, or ``"symmetric"`` for its average over all orders of the indices.
    symmetric_spike
        Use one vector for all modes. By default, exactly when the noise is symmetric.
    rng
        A seed or a NumPy ``Generator``. Without one, every call gives the same tensor.

    Returns
    -------
    X, vectors
        The tensor, and the planted vector of each mode.

    Examples
    --------
    >>> X, vectors = spiked_tensor((4, 5, 6), beta=10, rng=1)
    >>> X.shape, [len(vector) for vector in vectors]
    ((4, 5, 6), [4, 5, 6])
    """
    shape = checked_shape(shape)
    beta = number_between(beta, "beta", -math.inf)
    symmetry = noise_symmetry(noise, len(shape))
    if len(shape) < 2:
        raise ShapeError(f"a spiked tensor has order 2 or more; got the shape {shape}.")
    if symmetric_spike is None:
        symmetric_spike = noise == "symmetric"
    if noise == "symmetric" and not symmetric_spike:
        raise InvariantError("symmetric noise goes with a symmetric spike.")
    if symmetric_spike and len(set(shape)) > 1:
        raise ShapeError(f"a symmetric spike needs equal dimensions; got {shape}.")
    if ENTRY_BYTES * math.prod(shape) > resolve_limit(None):
        raise LimitError(
            f"a tensor of shape {shape} would take over half of this machine's memory."
        )

    random = generator(rng)
    drawn = [random.standard_normal(size) for size in (shape[:1] if symmetric_spike else shape)]
    vectors = tuple(v / np.linalg.norm(v) for v in drawn * (len(shape) // len(drawn)))
    tensor = gaussian_noise(shape, symmetry, random)
    tensor += reduce(np.multiply.outer, vectors[1:], beta * vectors[0])
    return tensor, vectors
