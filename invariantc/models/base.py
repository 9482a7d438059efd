"""What all estimators share."""

import warnings

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from invariantc.models.programs import Programs
from invariantc.pca.randomness import Seed, side_generator

RandomState = Seed | np.random.RandomState


class ContractionEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose ``fit`` compiles its arithmetic through ``programs_``."""

    programs_: Programs

    def explain(self) -> str:
        """The contraction programs of the last fit, with their steps and costs, as text."""
        check_is_fitted(self)
        return self.programs_.explain()

    def _warn(self, trouble: str) -> None:
        """Say that the fit may be bad. Call it from ``fit`` itself, to point at the user's line."""
        warnings.warn(f"{type(self).__name__}: {trouble}", ConvergenceWarning, stacklevel=3)


def generator_of(random_state: RandomState) -> np.random.Generator:
    """The stream that ``random_state`` names. ``None`` is seed 0, so that fits repeat."""
    if isinstance(random_state, np.random.RandomState):
        return side_generator(int(random_state.randint(2**31)))
    return side_generator(random_state)
