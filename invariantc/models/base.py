"""What all estimators share."""

import inspect
import os
import traceback
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from invariantc.models.named_data import (
    aligned,
    check_holdable,
    check_responses,
    dense_data,
    in_memory,
)
from invariantc.models.programs import Programs
from invariantc.pca.randomness import Seed, side_generator
from invariantc.runtime.device import is_torch
from invariantc.runtime.device.tensors import as_array
from invariantc.runtime.memory import resolve_limit
from invariantc.runtime.modes import (
    Coords,
    Modes,
    dims_and_coords,
    mode_title,
    modes_of,
    named_modes,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RandomState = Seed | np.random.RandomState

_FOLDER = os.path.dirname(__file__) + os.sep


class ContractionEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose ``fit`` compiles its arithmetic through ``programs_``.

    A public method whose first argument is ``X`` takes labelled data. ``fit`` remembers the names
    and labels, and the others put new data in their order.

    Attributes
    ----------
    dims_ : tuple of str, or None
        The name of each mode of the data of ``fit``, that of the samples included.
    coords_ : dict
        By a mode's name, an array with the label of each position, for the modes that have labels.
    """

    programs_: Programs
    dims_: tuple[str, ...] | None
    coords_: Coords

    _free_mode: int | None = 0
    """The mode along which new data may differ from those of the fit."""
    _is_dense = True
    """Whether its methods are handed plain arrays. If not, they get labels and sparse data too."""
    _streams = False
    """Whether they take data that stay in a file or on a cluster, within its ``memory_limit``."""

    def __init_subclass__(cls, **options: Any) -> None:
        for name, method in list(vars(cls).items()):
            is_own = inspect.isfunction(method) and not name.startswith(("_", "fit_", "inverse_"))
            if is_own and list(inspect.signature(method).parameters)[1:2] == ["X"]:
                setattr(cls, name, (_remembering if name == "fit" else _aligning)(method))
        super().__init_subclass__(**options)

    def explain(self) -> str:
        """The contraction programs of the last fit, with their steps and costs, as text."""
        check_is_fitted(self)
        return self.programs_.explain()

    def _warn(self, trouble: str) -> None:
        """Say that the fit may be bad, at the line that called into the models."""
        frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
        own = list(takewhile(lambda frame: frame.f_code.co_filename.startswith(_FOLDER), frames))
        message = f"{type(self).__name__}: {trouble}"
        warnings.warn(message, ConvergenceWarning, stacklevel=len(own) + 1)

    def _modes_in(self, X: Any, y: Any) -> Modes:
        """The named modes of the tensor that these arguments of ``fit`` or ``score`` give."""
        return modes_of(X)

    def _modes(self) -> Modes:
        """Those of the fit, if it had names. A model may also be made from its parts."""
        return named_modes(getattr(self, "dims_", None), getattr(self, "coords_", {}))

    def _usable(self, X: Any) -> Any:
        X = as_array(X) if is_torch(X) else X
        owner = type(self).__name__
        if self._streams:
            return dense_data(X, owner, self._limit())
        check_holdable(X, owner)
        return in_memory(dense_data(X, owner, None)) if self._is_dense else X

    def _limit(self) -> int | None:
        return resolve_limit(self.memory_limit) if self._streams else None

    def _new_data(self, X: Any, y: Any = None) -> Any:
        """Data for a fitted model, in the order of the fit."""
        if self._modes_in(X, y):
            if not self._streams:
                check_holdable(X, type(self).__name__)
            X = aligned(X, self._modes(), self._free_mode, self._limit())
            check_responses(X, y)
        return self._usable(X)

    def _figure(
        self,
        factors: Sequence[ArrayLike],
        axes: Sequence[int] | None = None,
        titles: Sequence[str] | None = None,
        errors: Sequence[ArrayLike] | None = None,
        rows: Sequence[NDArray[np.intp]] | None = None,
    ) -> "Figure":
        """A panel for each matrix, whose rows lie along these ``axes`` of the data of the fit.

        By default those are the last axes. ``rows`` picks and orders the rows of each.
        """
        from invariantc.plot.factors import factor_figure

        picks: Sequence[Any] = rows or [slice(None)] * len(factors)
        matrices = [np.asarray(factor)[pick] for factor, pick in zip(factors, picks)]
        if not (modes := self._modes()):
            return factor_figure(matrices, titles, errors)
        shown = [modes[axis] for axis in axes or range(-len(factors), 0)]
        labels = [None if m.labels is None else m.labels[pick] for m, pick in zip(shown, picks)]
        names = [mode.name for mode in shown]
        return factor_figure(matrices, titles or names, errors, names, labels)

    def _mode_name(self, mode: int, first: int = 1) -> str:
        """For a title: a mode, where mode 0 is the axis ``first`` of the data."""
        return mode_title([each.name for each in self._modes()[first:]], mode)


def _responses(arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    return arguments[0] if arguments else options.get("y")


def _remembering(fit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fit)
    def method(self: ContractionEstimator, X: Any, *arguments: Any, **options: Any) -> Any:
        y = _responses(arguments, options)
        if modes := self._modes_in(X, y):
            check_responses(X, y)
        fitted = fit(self, self._usable(X), *arguments, **options)
        self.dims_, self.coords_ = dims_and_coords(modes)
        return fitted

    return method


def _aligning(apply: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(apply)
    def method(self: ContractionEstimator, X: Any, *arguments: Any, **options: Any) -> Any:
        return apply(self, self._new_data(X, _responses(arguments, options)), *arguments, **options)

    return method


def generator_of(random_state: RandomState) -> np.random.Generator:
    """The stream that ``random_state`` names. ``None`` is seed 0, so that fits repeat."""
    if isinstance(random_state, np.random.RandomState):
        return side_generator(int(random_state.randint(2**31)))
    return side_generator(random_state)
