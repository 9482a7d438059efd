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
from invariantc.theory.ensembles import Ensemble, NoiseLike, ensemble_of
from invariantc.theory.noise import noise_of


def spiked_tensor(
    shape: Sequence[int],
    beta: float | Sequence[float],
    noise: NoiseLike = "iid",
    symmetric_spike: bool | None = None,
    rng: Seed = None,
) -> tuple[Floats, tuple[Floats, ...]]:
    """Draw X = beta u_1 ⊗ ... ⊗ u_k + Z, with random unit vectors and Gaussian noise.

    Parameters
    ----------
    beta
        The strength of the spike, or a list of them for several independent spikes.
    noise
        As for :func:`mean`, but without cumulants. Complex noise goes with complex vectors.
    symmetric_spike
        Use one vector for all modes. By default, modes share one if the noise ties them.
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
    if len(shape) < 2:
        raise ShapeError(f"a spiked tensor has order 2 or more; got the shape {shape}.")
    ensemble = ensemble_of(noise, len(shape))
    if symmetric_spike is not None and not symmetric_spike and not any(ensemble.symmetry):
        raise InvariantError("symmetric noise goes with a symmetric spike.")
    shared = (0,) * len(shape) if symmetric_spike else ensemble.symmetry
    if any(size != shape[mode] for size, mode in zip(shape, shared)):
        raise ShapeError(f"a symmetric spike needs equal dimensions; got {shape}.")
    check_fits_memory(shape, 1 + ensemble.is_complex)

    random = generator(rng)
    law = Ensemble((0,), "complex" if ensemble.is_complex else "plain")
    drawn = {k: noise_of(law, [shape[k]], random, [len(strengths)]) for k in sorted(set(shared))}
    rows = [drawn[k] / np.linalg.norm(drawn[k], axis=1, keepdims=True) for k in shared]
    tensor = noise_of(ensemble, shape, random)
    for strength, first, *others in zip(strengths, *rows):
        tensor += reduce(np.multiply.outer, others, strength * first)
    return tensor, tuple(vectors.T if is_list else vectors[0] for vectors in rows)


def check_fits_memory(shape: Sequence[int], parts: int = 1) -> None:
    """Refuse to draw a tensor that is too large."""
    if parts * ENTRY_BYTES * math.prod(shape) > resolve_limit(None):
        raise LimitError(
            f"a tensor of shape {shape} would take over half of this machine's memory."
        )
