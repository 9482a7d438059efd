"""Simulating the spiked model."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from invariantc.arrays import Floats
from invariantc.arrays.system.memory import resolve_limit
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.spec import checked_shape
from invariantc.errors import InvariantError, LimitError, ShapeError, number_between
from invariantc.runtime.seeds import Seed, generator
from invariantc.theory.model import noise_symmetry
from invariantc.theory.noise import gaussian_noise


def spiked_tensor(
    shape: Sequence[int],
    beta: float | Sequence[float],
    noise: str = "iid",
    symmetric_spike: bool | None = None,
    rng: Seed = None,
) -> tuple[Floats, tuple[Floats, ...]]:
    """Draw X = beta u_1 ⊗ ... ⊗ u_k + Z, with random unit vectors and standard Gaussian noise.

    Parameters
    ----------
    beta
        The strength of the spike, or a list of them for several independent spikes.
    noise
        ``"iid"``, or ``"symmetric"`` for its average over all orders of the indices.
    symmetric_spike
        Use one vector for all modes. By default, exactly when the noise is symmetric.
    rng
        A seed or a NumPy ``Generator``. Without one, every call gives the same tensor.

    Returns
    -------
    X, vectors
        The tensor, and the planted vector of each mode. For a list of strengths, each mode has a
        matrix with a column for each spike.

    Examples
    --------
    >>> X, vectors = spiked_tensor((4, 5, 6), beta=10, rng=1)
    >>> X.shape, [len(vector) for vector in vectors]
    ((4, 5, 6), [4, 5, 6])
    """
    shape = checked_shape(shape)
    is_list = isinstance(beta, list | tuple) or np.ndim(beta) == 1
    given: Any = beta if is_list else [beta]
    strengths = [number_between(each, "beta", -math.inf) for each in given]
    symmetry = noise_symmetry(noise, len(shape))
    if len(shape) < 2:
        raise ShapeError(f"a spiked tensor has order 2 or more; got the shape {shape}.")
    if symmetric_spike is None:
        symmetric_spike = noise == "symmetric"
    if noise == "symmetric" and not symmetric_spike:
        raise InvariantError("symmetric noise goes with a symmetric spike.")
    if symmetric_spike and len(set(shape)) > 1:
        raise ShapeError(f"a symmetric spike needs equal dimensions; got {shape}.")
    check_fits_memory(shape)

    random, sizes = generator(rng), shape[:1] if symmetric_spike else shape
    drawn = [random.standard_normal((len(strengths), size)) for size in sizes]
    rows = [v / np.linalg.norm(v, axis=1, keepdims=True) for v in drawn] * (
        len(shape) // len(sizes)
    )
    tensor = gaussian_noise(shape, symmetry, random)
    for strength, first, *others in zip(strengths, *rows):
        tensor += reduce(np.multiply.outer, others, strength * first)
    return tensor, tuple(vectors.T if is_list else vectors[0] for vectors in rows)


def check_fits_memory(shape: Sequence[int]) -> None:
    """Refuse to draw a tensor that is too large."""
    if ENTRY_BYTES * math.prod(shape) > resolve_limit(None):
        raise LimitError(
            f"a tensor of shape {shape} would take over half of this machine's memory."
        )
