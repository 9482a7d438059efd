"""The ``.npz`` results of the commands ``recover`` and ``recover-all``."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from invariantc.arrays.modes import named_modes
from invariantc.errors import FileError
from invariantc.io import archives
from invariantc.pca.recover.recovery import Recovery
from invariantc.pca.recover.reports import Spikes

_SCALARS = "beta", "significant", "p_value", "converged", "iterations", "symmetric", "reweighted"
_MAY_LACK = "correlated_modes", "ordered_modes", "identifiable", "explained"


def write_spikes(path: Path, record: Mapping[str, Any]) -> None:
    """The fields of a command's JSON that are not null."""
    rest = dict(record)
    arrays = archives.flattened("vector", list(rest.pop("vectors")))
    arrays |= archives.name_arrays(rest.pop("dims"), rest.pop("coords"))
    if rest["absent_count"] >= 2**63:  # NumPy would pickle it
        rest["absent_count"] = float(rest["absent_count"])
    arrays |= {name: np.asarray(value) for name, value in rest.items() if value is not None}
    archives.write_archive(path, arrays)


def load_recovery(path: str | os.PathLike[str]) -> Recovery | Spikes:
    """The ``.npz`` file of ``invariantc recover``, or of ``recover-all``, which gives a list.

    Nothing is unpickled. A damaged file, or one of a later format, is a :class:`FileError`.
    """
    path = archives.checked_path(path)
    with archives.reading_archive(path) as arrays:
        if "model" in arrays:
            raise FileError(f"{path} holds an estimator, not spikes. Use load_model.")
        modes = named_modes(*archives.gathered_names(arrays))

        def spike(row: int | tuple[()]) -> Recovery:
            fields = {name: arrays[name][row].item() for name in _SCALARS}
            for name in filter(arrays.__contains__, _MAY_LACK):
                value = arrays[name][row].tolist()
                fields[name] = tuple(value) if isinstance(value, list) else value
            return Recovery(
                vectors=tuple(arrays[f"vector_{m}"][row] for m in range(len(arrays["shape"]))),
                overlaps=tuple(arrays["overlaps"][row].tolist()) if "overlaps" in arrays else None,
                modes=modes,
                **fields,
            )

        if not arrays["beta"].ndim:
            return spike(())
        spikes = list(map(spike, range(len(arrays["beta"]))))
        return Spikes(
            spikes, arrays["shape"].tolist(), modes, list(map(str, arrays.get("warnings", [])))
        )
