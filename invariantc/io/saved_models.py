"""Fitted estimators as ``.npz`` files, and back."""

import json
import os
from operator import attrgetter
from typing import Any

import numpy as np

from invariantc import models
from invariantc.errors import FileError, InvariantError
from invariantc.io import archives
from invariantc.io.model_layouts import LAYOUTS, Entry
from invariantc.io.results import check_destination, replacing
from invariantc.runtime.programs import Programs
from invariantc.solvers.clustering.spherical_em import Mixture


class _Explained(Programs):
    """The programs of a saved fit, of which only the text is kept."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text

    def explain(self) -> str:
        return self._text


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator of :mod:`invariantc.models` as a ``.npz`` file of plain arrays.

    The file is written whole or not at all, and later releases open it. A ``random_state`` that
    is not a number is saved as ``None``.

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


def load_model(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator that :func:`save_model` or ``invariantc fit`` wrote.

    Its methods work as they did, and ``explain()`` gives the text that it gave then. Nothing is
    unpickled. A damaged file, or one of a later format, is a :class:`FileError`.
    """
    path = archives.checked_path(path)
    with archives.reading_archive(path) as arrays:
        if "vector_0" in arrays:
            raise FileError(f"{path} holds spikes, not an estimator. Use load_recovery.")
        name, _ = arrays["model"].item(), arrays["contents"]
        if name not in LAYOUTS:
            raise FileError(f"{path} holds a {name!r}, which this release lacks. Upgrade it.")
        given = json.loads(arrays["parameters"].item())
        model = getattr(models, name)(**{k: archives.with_tuples(v) for k, v in given.items()})
        state = {e.attribute: _restored(key, e, arrays) for key, e in LAYOUTS[name].items()}
        if "_mixture.means" in state:
            means, variances = state.pop("_mixture.means"), state.pop("_mixture.variances")
            state["_mixture"] = Mixture(state["weights_"], means, variances)
        if "nodes_" in state:
            state["nodes_"] = state["nodes_"].tolist()
        if (features := state.get("feature_names_in_")) is not None:
            state["feature_names_in_"] = features.astype(object)  # as scikit-learn has them
        # Of the optional attributes, only TensorAR's errors are None when they are absent.
        kept = {k: v for k, v in state.items() if v is not None or k == "standard_errors_"}
        vars(model).update(kept, programs_=_Explained(arrays["programs"].item()))
        model.dims_, model.coords_ = archives.gathered_names(arrays)
    return model


def model_arrays(model: Any) -> archives.Arrays:
    """All that the file of a fitted estimator holds."""
    name = type(model).__name__
    if name not in LAYOUTS or type(model) is not getattr(models, name):
        raise InvariantError(
            f"only the estimators of invariantc.models can be saved, and this is a {name}. Of a "
            "pipeline or a search, save that step or best_estimator_."
        )
    try:
        arrays = {"model": np.array(name), "parameters": np.array(_parameters(model))}
        for key, entry in LAYOUTS[name].items():
            if entry.is_optional and not hasattr(model, entry.attribute):
                continue
            value = attrgetter(entry.attribute)(model)
            as_arrays = archives.label_arrays if entry.kind == "labels" else archives.flattened
            arrays |= as_arrays(key, value)
    except AttributeError as error:
        raise InvariantError(f"this {name} is not fitted. Call fit before saving it.") from error
    except TypeError as error:
        raise InvariantError(f"cannot save a label or parameter of {name}: {error}.") from error
    arrays |= archives.name_arrays(getattr(model, "dims_", None), getattr(model, "coords_", {}))
    return {**arrays, "programs": np.array(model.explain())}


def _parameters(model: Any) -> str:
    parameters = model.get_params()
    if not isinstance(parameters.get("random_state", 0), int | np.integer):
        parameters["random_state"] = None
    return archives.as_json(parameters)


def _restored(name: str, entry: Entry, arrays: archives.Arrays) -> Any:
    gather = archives.gathered_labels if entry.kind == "labels" else archives.gathered
    value: Any = gather(name, arrays)
    if value is None and not entry.is_optional:
        raise KeyError(name)
    return tuple(value.tolist()) if entry.kind == "sizes" and np.ndim(value) else value
