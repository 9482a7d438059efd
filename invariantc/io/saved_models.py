"""Fitted estimators as ``.npz`` files, and back."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import FileError, InvariantError
from invariantc.io import archives
from invariantc.io.model_classes import class_name, find_class, is_built_in
from invariantc.io.results import check_destination, replacing
from invariantc.io.typed_values import decoded, encoded
from invariantc.models.base import ContractionEstimator
from invariantc.models.catalog import BUILT_IN
from invariantc.models.state import Stored, fitted_state, is_fitted, stored_attributes
from invariantc.runtime.programs import Programs

# Names that no attribute's array may take: the file's own, and the keywords of numpy.savez.
_RESERVED = (
    *("format_version", "contents", "model", "parameters", "attributes"),
    *("programs", "dims", "coords", "file", "allow_pickle"),
)


class _Explained(Programs):
    """The programs of a saved fit, of which only the text is kept."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text

    def explain(self) -> str:
        return self._text


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted :class:`ContractionEstimator` as a ``.npz`` file of plain arrays.

    The file is written whole or not at all, and later releases open it. A ``random_state`` that
    is not a number is saved as ``None``. The class may be your own, if its attributes are numbers,
    text, arrays, ``None``, or lists, tuples and dicts of those.

    Examples
    --------
    >>> import tempfile, numpy as np, invariantc as ic
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ic.save_model(ic.models.CP(rank=1).fit(np.ones((2, 2, 4))), f"{folder}/model.npz")
    ...     ic.load_model(f"{folder}/model.npz").weights_.round(9)
    array([4.])
    """
    path = archives.checked_path(path)
    check_destination(path, [".npz"], ())
    arrays = model_arrays(model)
    with replacing(path) as scratch:
        archives.write_archive(scratch, arrays)


def load_model(path: str | os.PathLike[str], estimator: type | None = None) -> Any:
    """The fitted estimator that :func:`save_model` or ``invariantc fit`` wrote.

    Its methods work as they did, and ``explain()`` gives the text that it gave then. Nothing is
    unpickled. A damaged file, or one of a later format, is a :class:`FileError`.

    A class of your own must be defined already, since a file never causes an import. If it has
    been renamed or moved, give it as ``estimator``.
    """
    path = archives.checked_path(path)
    if estimator is not None and ContractionEstimator not in getattr(estimator, "__mro__", ()):
        raise InvariantError(
            f"estimator must be a class derived from ContractionEstimator; got {estimator!r}."
        )
    with archives.reading_archive(path) as arrays:
        if "vector_0" in arrays and "model" not in arrays:
            raise FileError(f"{path} holds spikes, not an estimator. Use load_recovery.")
        name, _ = arrays["model"].item(), arrays["contents"]
        estimator, is_users = _class_of(path, arrays, estimator), name not in BUILT_IN
        given = json.loads(arrays["parameters"].item())
        try:
            model = estimator(**{key: archives.with_tuples(each) for key, each in given.items()})
        except TypeError as error:
            if not is_users:  # ours take all the parameters that they ever had
                raise
            raise FileError(f"the parameters in {path} do not suit that class: {error}.") from error
        if not is_users:
            vars(model).update(_declared_state(estimator, arrays))
        if is_users or "attributes" in arrays:
            nodes = json.loads(arrays["attributes"].item())
            vars(model).update({key: decoded(node, arrays) for key, node in nodes.items()})
        model.programs_ = _Explained(arrays["programs"].item())
        model.dims_, model.coords_ = archives.gathered_names(arrays)
    return model


def model_arrays(model: Any) -> archives.Arrays:
    """All that the file of a fitted estimator holds.

    What a built-in estimator declares is stored as plain arrays. All other state is described,
    with its types, by the JSON in ``attributes``.
    """
    estimator, title = type(model), type(model).__name__
    if not isinstance(model, ContractionEstimator):
        raise InvariantError(
            "only the estimators that derive from ContractionEstimator can be saved, and this is a "
            f"{title}. Of a pipeline or a search, save that step or best_estimator_."
        )
    is_users, state = not is_built_in(estimator), fitted_state(model)
    declared = {} if is_users else stored_attributes(estimator)
    required = {key for key, entry in declared.items() if entry.if_absent == "refuse"}
    if not is_fitted(model) or required - state.keys():
        raise InvariantError(f"this {title} is not fitted. Call fit before saving it.")

    parameters = _parameters(model)
    arrays = {
        "model": np.array(class_name(estimator)),
        "parameters": np.array(archives.as_json(parameters)),
    }
    for key, entry in declared.items():
        if key in state:
            with _saving(f"{key} of this {title}"):
                arrays |= _plain_arrays(entry, state.pop(key))
    arrays |= archives.name_arrays(getattr(model, "dims_", None), getattr(model, "coords_", {}))
    arrays["programs"] = np.array(getattr(model, "programs_", Programs()).explain())
    if is_users:
        # JSON alone would turn their lists and arrays into tuples, and their keys into text.
        state |= {k: v for k, v in parameters.items() if isinstance(v, list | dict | np.ndarray)}
    if is_users or state:
        _add_attributes(arrays, state, declared, title)
    return arrays


@contextmanager
def _saving(what: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, RecursionError) as error:
        raise InvariantError(f"cannot save {what}: {error}. {advice}".rstrip()) from error


def _parameters(model: ContractionEstimator) -> dict[str, Any]:
    parameters = model._saved_parameters()
    if not isinstance(parameters.get("random_state", 0), int | np.integer):
        parameters["random_state"] = None
    for key, value in parameters.items():
        with _saving(f"the parameter {key} of this {type(model).__name__}"):
            archives.as_json(value)
    return parameters


def _plain_arrays(entry: Stored, value: Any) -> archives.Arrays:
    arrays = (archives.label_arrays if entry.is_labels else archives.flattened)(entry.name, value)
    if any(array.dtype.hasobject for array in arrays.values()):
        raise TypeError("it is not an array of numbers or text")
    return arrays


def _add_attributes(
    arrays: dict[str, NDArray[Any]],
    state: Mapping[str, Any],
    declared: Mapping[str, Stored],
    title: str,
) -> None:
    """Add ``attributes``, and its arrays under names that nothing else in the file could have."""
    reserved = {*_RESERVED, *(entry.name for entry in declared.values())}

    def store(name: str, array: NDArray[Any]) -> str:
        while name in arrays or re.sub(r"(_\d+|_json)+$", "", name) in reserved:
            name += "_"
        arrays[name] = array
        return name

    nodes = {}
    for key, value in state.items():
        advice = "If a loaded model can do without it, list it in the class's _transient."
        with _saving(f"{key} of this {title}", advice):
            nodes[key] = encoded(key.removesuffix("_"), value, store)
    arrays["attributes"] = np.array(json.dumps(nodes))


def _class_of(path: Path, arrays: archives.Arrays, given: type | None) -> type:
    name = arrays["model"].item()
    if given and name in BUILT_IN and name != class_name(given):
        raise FileError(f"{path} holds a {name} of invariantc.models. Leave estimator out.")
    try:
        return given or find_class(name)
    except FileError as error:
        raise FileError(f"{path} holds {error}") from None


def _declared_state(estimator: type, arrays: archives.Arrays) -> Iterator[tuple[str, Any]]:
    for key, entry in stored_attributes(estimator).items():
        gather = archives.gathered_labels if entry.is_labels else archives.gathered
        if (value := gather(entry.name, arrays)) is not None:
            yield key, entry.restore(value)
        elif entry.if_absent == "none":
            yield key, None
        elif entry.if_absent == "refuse":
            raise KeyError(entry.name)
