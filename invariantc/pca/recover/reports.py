"""The summaries and tables of one spike or several, which are each a ``Recovery``."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from invariantc.arrays.modes import Coords, Modes, dims_and_coords, mode_title, mode_titles
from invariantc.solvers.outer_products import hadamard_gram
from invariantc.summaries.summary import Summarised, Summary
from invariantc.summaries.tables import Positions, Table, frame_of
from invariantc.summaries.text import PValue, Share, format_shape, label_text

_LARGEST_ENTRIES = 5  # of a vector: about one line of a terminal


class Spikes(list[Any], Summarised):
    """What :func:`recover_all` returns: a list with a :class:`Recovery` for each spike."""

    def __init__(
        self,
        spikes: Sequence[Any] = (),
        shape: Sequence[int] = (),
        modes: Modes = (),
        warnings: Sequence[str] = (),
    ) -> None:
        super().__init__(spikes)
        self._shape, self._warnings = tuple(shape), list(warnings)
        self._dims, self._coords = dims_and_coords(modes)

    def summary(self) -> Summary:
        """Their number, what they explain together and each alone, and their largest entries."""
        count = f"{len(self)} spike{'s' * (len(self) != 1)}"
        headline = f"{count} in {format_shape(self._shape, self._dims)}"
        if not self:
            return Summary.of(headline, {})
        rows = {"explained": self._explained(), **_noise_rows(self[0])}
        modes = [{"spike": k} | row for k, spike in enumerate(self) for row in _mode_rows(spike)]
        unsettled = [f"spike {k} did not converge." for k, s in enumerate(self) if not s.converged]
        tables = [self._table(), Table.of_records("modes", modes, most=None)]
        return Summary.of(headline, rows, tables, [*self._warnings, *unsettled])

    def to_frame(self, table: str | None = None) -> Any:
        """As :meth:`Recovery.to_frame`, with a column for each. ``"spikes"`` has a row for each."""
        return frame_of(self._positions(), [self._table()], table)

    def _positions(self) -> list[Positions]:
        return spike_positions(self, self._shape, self._dims, self._coords)

    def _table(self) -> Table:
        columns = {
            "spike": range(len(self)),
            "beta": [spike.beta for spike in self],
            "explained": [_share(spike) for spike in self],
            "p-value": [PValue(spike.p_value) for spike in self],
            "significant": [spike.significant for spike in self],
        }
        return Table("spikes", columns)

    def _explained(self) -> Share | None:
        """The sum of squares of their sum, in which those that are not orthogonal overlap."""
        if any(spike.explained is None for spike in self):
            return None
        sizes = np.array([np.copysign(spike.explained**0.5, spike.beta) for spike in self])
        factors = [np.column_stack(vectors) for vectors in zip(*(s.vectors for s in self))]
        return Share(sizes @ hadamard_gram(factors) @ sizes)


def spike_summary(spike: Any) -> Summary:
    """That of one."""
    ending = "converged" if spike.converged else "did NOT converge"
    rows = {
        "beta": f"{spike.beta:.9g}",
        "shape": format_shape(map(len, spike.vectors), spike.dims),
        "explained": _share(spike),
        "power iteration": f"{ending} in {spike.iterations} steps" if spike.overlaps else "none",
        **_noise_rows(spike),
    }
    return Summary.of(spike, rows, [Table.of_records("modes", _mode_rows(spike))])


def spike_positions(
    spikes: Sequence[Any], shape: Sequence[int], dims: Sequence[str] | None, coords: Coords
) -> list[Positions]:
    """The vectors of each mode, and the strengths by which their outer products add up."""
    parts = []
    for mode, size in enumerate(shape):
        vectors = np.reshape([spike.vectors[mode] for spike in spikes], (-1, size))
        name = mode_title(dims, mode)
        parts.append(Positions.of(name, coords.get(name), {"spike": vectors.T}))
    return [*parts, Positions.of("(beta)", None, {"spike": [[spike.beta for spike in spikes]]})]


def _share(spike: Any) -> Share | None:
    return None if spike.explained is None else Share(spike.explained)


def _noise_rows(spike: Any) -> dict[str, Any]:
    robust = "noisy slices weighted down, outliers clipped" * spike.reweighted
    return {
        "fitted with": robust,
        "correlated noise": mode_titles(spike.dims, spike.correlated_modes),
    }


def _mode_rows(spike: Any) -> list[dict[str, Any]]:
    rows = []
    for mode, given in enumerate(spike.vectors[: 1 if spike.symmetric else None]):
        name, vector = mode_title(spike.dims, mode), np.asarray(given)
        labels = spike.coords.get(name, range(len(vector)))
        largest = np.argsort(-np.abs(vector), kind="stable")[:_LARGEST_ENTRIES]
        rows.append(
            {
                "mode": "every mode" if spike.symmetric else name,
                "overlap": spike.overlaps[mode] if spike.overlaps else None,
                "largest entries": [f"{label_text(labels[k])}: {vector[k]:.3f}" for k in largest],
            }
        )
    return rows
