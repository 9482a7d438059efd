"""Seeds. Nothing here touches global random state, and no seed means seed 0."""

import numpy as np

from invariantc.errors import InvariantError

Seed = int | np.random.Generator | np.random.SeedSequence | None

GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over it, odd: the multiplier of hashes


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
