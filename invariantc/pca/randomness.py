"""Seeds. Nothing here touches global random state, and no seed means seed 0."""

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import InvariantError

Seed = int | np.random.Generator | np.random.SeedSequence | None


def generator(rng: Seed) -> np.random.Generator:
    """The generator that ``rng`` names."""
    try:
        return np.random.default_rng(0 if rng is None else rng)
    except (TypeError, ValueError) as error:
        raise InvariantError(
            f"rng must be a whole number from 0 or a NumPy Generator; got {rng!r}."
        ) from error


def side_generator(rng: Seed) -> np.random.Generator:
    """A stream that does not repeat the data's, even if they were simulated from the same seed."""
    return np.random.default_rng(generator(rng).integers(2**63, size=2))


def hashed_signs(counters: NDArray[np.intp], key: np.uint64) -> NDArray[np.float64]:
    """A random sign for each counter, the same in whatever order they are asked for.

    So signs need not be stored. This is the top bit of the SplitMix64 generator's output.
    """
    state = counters.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + key
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    return np.copysign(1.0, state.view(np.int64))
