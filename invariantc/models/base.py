"""What all estimators share."""

import inspect
import operator
import os
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import for_host, is_frame, modes_of
from invariantc.arrays.modes import Modes, dims_and_coords, mode_positions, mode_title, named_modes
from invariantc.arrays.system.memory import resolve_limit
from invariantc.arrays.system.threads import BLAS
from invariantc.arrays.tables import unstacked
from invariantc.errors import InvariantError, number_between, whole_number
from invariantc.models.frames import (
    Labels,
    check_order,
    fitted_order,
    has_feature_names,
    labels_along,
    table_labels,
)
from invariantc.models.named_data import (
    aligned,
    check_holdable,
    check_responses,
    dense_data,
    reordered,
)
from invariantc.models.reports import ReportMixin
from invariantc.models.state import Declarations, Stored
from invariantc.runtime.context import Context
from invariantc.runtime.programs import Programs
from invariantc.runtime.seeds import Seed, generator

__all__ = ["ContractionEstimator", "Programs", "RandomState"]

RandomState = Seed | np.random.RandomState
SomeModes = bool | int | str | Sequence[int | str] | None

_FOLDER = os.path.dirname(__file__) + os.sep

_handed: ContextVar[tuple[Any, Any, Modes]] = ContextVar("handed", default=(None, None, ()))
"""The model whose method is running; its data, which need no second check; and a fit's modes."""


class ContractionEstimator(ReportMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator whose ``fit`` compiles its arithmetic through ``programs_``.

    A public method whose first argument is ``X`` takes labelled data. ``fit`` remembers the names
    and labels, and the others put new data in their order. A data frame is not rearranged: as
    in scikit-learn, its columns must be those of the fit, in their order.

    :func:`save_model` keeps every attribute, except those that a class names in ``_transient``.

    Attributes
    ----------
    dims_ : tuple of str, or None
        The name of each mode of the data of ``fit``, that of the samples included.
    coords_ : dict
        By a mode's name, an array with the label of each position, for the modes that have labels.
    feature_names_in_ : array of str
        The names of the columns, after a fit to a table whose columns are named by text.
    """

    programs_: Programs

    _stored: Declarations = (
        Stored(
            "feature_names_in_",
            is_labels=True,
            if_absent="omit",
            restore=lambda names: names.astype(object),  # as scikit-learn has them
        ),
        Stored("_column_labels", is_labels=True, if_absent="omit"),
        Stored("_row_labels", is_labels=True, if_absent="omit"),
    )
    """The attributes that format 1 holds as plain arrays. Any others are saved as well."""
    _transient: tuple[str, ...] = "programs_", "dims_", "coords_"
    """The attributes that are no part of the saved state. A file has its own places for these."""
    _free_mode: int | None = 0
    """The mode along which new data may differ from those of the fit."""
    _is_dense = True
    """Whether its methods are handed plain arrays. If not, they get labels and sparse data too."""
    _streams = False
    """Whether they take data that stay in a file or on a cluster, within its ``memory_limit``."""
    _takes_tensors = True
    """Whether ``X`` may have more than two axes."""
    _least_n_init = 1
    """The fewest random starts that it can do with."""
    _takes_zero_tol = False
    """Whether its iteration ends by itself, where only rounding is left."""
    _reads_y = False
    """Whether ``y`` is paired with the samples, and not ignored."""

    def __init_subclass__(cls, **options: Any) -> None:
        for name, method in list(vars(cls).items()):
            is_own = inspect.isfunction(method) and not name.startswith(("_", "fit_"))
            if is_own and list(inspect.signature(method).parameters)[1:2] == ["X"]:
                wrapper = _inverting if name.startswith("inverse_") else _aligning
                setattr(cls, name, (_remembering if name == "fit" else wrapper)(method))
        super().__init_subclass__(**options)

    def explain(self) -> str:
        """The contraction programs of the last fit, with their steps and costs, as text."""
        check_is_fitted(self)
        return self.programs_.explain()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = self._takes_tensors
        return tags

    def _warn(self, diagnostic: str) -> None:
        """Say that the fit may be bad, now and in its summary."""
        self._diagnostics = *self._diagnostics, diagnostic
        _warn_caller(f"{type(self).__name__}: {diagnostic}", ConvergenceWarning)

    def _unstacked(self, X: Any, y: Any) -> Any:
        """A pandas table that lists the entries of a tensor, as that tensor."""
        return unstacked(X, "X", numbers_are_a_matrix=self._reads_y or not self._takes_tensors)

    def _modes_in(self, X: Any, y: Any) -> Modes:
        """The named modes of the tensor that these arguments of ``fit`` or ``score`` give."""
        return modes_of(X)

    def _modes(self) -> Modes:
        """Those of the fit, if it had names. A model may also be made from its parts."""
        return named_modes(getattr(self, "dims_", None), getattr(self, "coords_", {}))

    def _checked_modes(self, name: str, order: int) -> tuple[int, ...]:
        """Those that a parameter gives by position or by name; all for ``True``."""
        if (given := getattr(self, name)) is None or isinstance(given, bool | np.bool_):
            return tuple(range(order)) if given else ()
        model, _, modes = _handed.get()
        names = [mode.name for mode in (modes if model is self and modes else self._modes())]
        return mode_positions(given, order, names, f"{name} must be")

    def _saved_parameters(self) -> dict[str, Any]:
        """As plain values."""
        parameters: dict[str, Any] = self.get_params(deep=False)
        return parameters

    def _table_axes(self, y: Any) -> tuple[int, ...]:
        """The axes of a table along which new data must have the labels of the fit."""
        return tuple(axis for axis in (0, 1) if axis != self._free_mode)

    def _fitted_labels(self, y: Any) -> dict[int, Labels]:
        """By axis, those that a table must have if it comes with this ``y``."""
        if modes := self._modes():
            known = [mode.labels for mode in modes] if len(modes) == 2 else [None, None]
        else:
            names = getattr(self, "feature_names_in_", None)
            columns = getattr(self, "_column_labels", None) if names is None else names.astype(str)
            known = [getattr(self, "_row_labels", None), columns]
        return {axis: labels for axis in self._table_axes(y) if (labels := known[axis]) is not None}

    def _remember_labels(self, X: Any, modes: Modes, table: dict[int, Labels]) -> None:
        self.dims_, self.coords_ = dims_and_coords(modes)
        for stale in "feature_names_in_", "_column_labels", "_row_labels":
            self.__dict__.pop(stale, None)
        if 1 in table and has_feature_names(X):
            self.feature_names_in_ = table[1].astype(object)
        elif 1 in table and not modes:
            self._column_labels = table[1].copy()
        if 0 in table and not modes:
            self._row_labels = table[0].copy()

    def _check_samples(self, X: Any, y: Any, weights: Any = None) -> None:
        """Refuse samples whose labels say that they are out of order, or not those of ``y``."""
        if self._modes_in(X, y):
            check_responses(X, y)
        for name, paired in ("y", y if self._reads_y else None), ("sample_weight", weights):
            if (labels := labels_along(paired, 0)) is not None:
                check_order(labels, labels_along(X, 0), name, "the samples of X")

    def _usable(self, X: Any) -> Any:
        owner = type(self).__name__
        if self._streams:
            return dense_data(X, owner, self._limit())
        check_holdable(X, owner)
        return dense_data(X, owner, None) if self._is_dense else for_host(X)

    def _fit_context(self) -> Context:
        """With the fit's memory limit and seed, once its iteration settings have been checked."""
        for name, least in ("n_init", self._least_n_init), ("max_iter", 1):
            whole_number(getattr(self, name, least), name, least, InvariantError)
        if hasattr(self, "tol") and not (self._takes_zero_tol and self.tol == 0):
            number_between(self.tol, "tol", 0)
        seed = getattr(self, "random_state", None)
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(2**31))
        return Context(self._limit(), generator(seed))

    def _limit(self) -> int | None:
        return resolve_limit(self.memory_limit) if self._streams else None

    def _new_data(self, X: Any, y: Any = None, weights: Any = None) -> Any:
        """Data for a fitted model, in the order of the fit."""
        if all(map(operator.is_, (self, X), _handed.get())):
            return X
        X = self._unstacked(X, y)
        if (modes := self._modes_in(X, y)) and not self._streams:
            check_holdable(X, type(self).__name__)
        if modes and self._modes():
            X = aligned(X, self._modes(), self._free_mode, self._limit())
        else:
            X = self._matched_table(X, y)
        self._check_samples(X, y, weights)
        return self._usable(X)

    def _matched_table(self, X: Any, y: Any) -> Any:
        """Where one side has no named modes, a table's columns can still be matched by label."""
        given, fitted = table_labels(X, self._table_axes(y)), self._fitted_labels(y)
        takes = {
            axis: fitted_order(given[axis], fitted[axis], axis, may_move=not is_frame(X))
            for axis in sorted(given.keys() & fitted.keys(), reverse=True)
        }
        if getattr(self, "dims_", ()) is None:  # it was fitted, to a frame or an array
            owner, had_names = type(self).__name__, hasattr(self, "feature_names_in_")
            if had_names and 1 in fitted and 1 not in given:
                _warn_caller(
                    f"X does not have valid feature names, but {owner} was fitted with feature "
                    "names"
                )
            elif not had_names and given and not fitted and is_frame(X) and has_feature_names(X):
                _warn_caller(f"X has feature names, but {owner} was fitted without feature names")
        return reordered(X, (0, 1), takes, self._limit())

    def _mode_name(self, mode: int, first: int = 1) -> str:
        """For a title: a mode, where mode 0 is the axis ``first`` of the data."""
        return mode_title([each.name for each in self._modes()[first:]], mode)


def _warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into the models."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    own = list(takewhile(lambda frame: frame.f_code.co_filename.startswith(_FOLDER), frames))
    warnings.warn(message, category, stacklevel=len(own) + 1)


@contextmanager
def _handing(model: ContractionEstimator, data: Any, modes: Modes = ()) -> Iterator[Any]:
    token = _handed.set((model, data, modes))
    try:
        yield data
    finally:
        _handed.reset(token)


def _responses(arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    return arguments[0] if arguments else options.get("y")


def _remembering(fit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fit)
    def method(self: ContractionEstimator, X: Any, *arguments: Any, **options: Any) -> Any:
        y = _responses(arguments, options)
        X = self._unstacked(X, y)
        modes, table = self._modes_in(X, y), table_labels(X, self._table_axes(y))
        self._check_samples(X, y)
        self.__dict__.pop("_diagnostics", None)
        with _handing(self, self._usable(X), modes) as data, BLAS.capped():
            fitted = fit(self, data, *arguments, **options)
        self._remember_labels(X, modes, table)
        self._data_shape = tuple(map(int, getattr(X, "shape", ()))) or None
        return fitted

    return method


def _aligning(apply: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(apply)
    def method(self: ContractionEstimator, X: Any, *arguments: Any, **options: Any) -> Any:
        y, weights = _responses(arguments, options), options.get("sample_weight")
        if apply.__name__ == "score" and arguments[1:]:
            weights = arguments[1]
        with _handing(self, self._new_data(X, y, weights)) as data:
            return apply(self, data, *arguments, **options)

    return method


def _inverting(invert: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(invert)
    def method(self: ContractionEstimator, X: Any, *arguments: Any, **options: Any) -> Any:
        if (columns := labels_along(X, 1)) is not None and hasattr(self, "get_feature_names_out"):
            names = self.get_feature_names_out().astype(str)
            check_order(columns, names, "the columns of X", "those that transform gives")
        return invert(self, X, *arguments, **options)

    return method
