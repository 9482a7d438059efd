"""The figure of an estimator's matrices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from invariantc import plot
from invariantc.arrays import Floats
from invariantc.errors import InvariantError, one_of
from invariantc.models.figures.scales import (
    Picks,
    picked,
    scales_of,
)
from invariantc.plot.scales import KINDS, Panel, Scale

if TYPE_CHECKING:
    from invariantc.plot import Figure


class FactorFigures:
    """For an estimator whose fit is a few matrices."""

    def _panels(self) -> list[Panel]:
        """Those of :meth:`plot`."""
        raise NotImplementedError

    def plot(
        self,
        components: Picks = None,
        *,
        panels: int | str | Sequence[int | str] | None = None,
        kind: str | Mapping[int | str, str] | None = None,
        ax: Any = None,
    ) -> Figure:
        """A matplotlib figure of the fit, with a panel for each mode's factors or other matrix.

        Parameters
        ----------
        components
            The numbers of those to draw; all by default.
        panels
            Those to draw, by position, mode or title.
        kind
            ``"line"``, ``"bars"``, ``"points"``, ``"heatmap"`` or ``"stacked"``, or a dict of these
            by panel. By default each gets the one that suits its mode.
        ax
            Matplotlib axes to draw in, one for each panel.
        """
        check_is_fitted(self)
        if not (found := self._panels()):
            raise InvariantError("the fit has rank 0 in every mode, so there is nothing to draw.")
        kinds = kind if isinstance(kind, Mapping) else dict.fromkeys(range(len(found)), kind)
        for key, each in kinds.items():
            for place in _places(found, key, "the keys of kind") if each is not None else ():
                found[place] = replace(found[place], kind=one_of(each, "kind", KINDS))
        if panels is not None:
            found = [found[place] for place in _places(found, panels, "panels")]
        if components is not None:
            picks = picked(components, max(panel.columns.size for panel in found))
            kept = [(panel, [k for k in picks if k < panel.columns.size]) for panel in found]
            found = [panel.with_columns(own) for panel, own in kept if own]
        return plot.factor_figure(found, ax)


def _places(panels: list[Panel], given: Any, name: str) -> list[int]:
    if np.iterable(given) and not isinstance(given, str) and len(keys := list(given)):
        return [place for key in keys for place in _places(panels, key, name)]
    if not isinstance(given, str):
        return picked(given, len(panels), name)
    one_of(given, name, dict.fromkeys(k for p in panels for k in (p.along.name, p.title) if k))
    return [k for k, panel in enumerate(panels) if given in (panel.along.name, panel.title)]


def factor_panels(
    model: Any, factors: Sequence[Floats], first: int = 0, errors: Sequence[Floats] | None = None
) -> list[Panel]:
    """One for each factor that has columns. They lie along the axes of the data from ``first``."""
    scales, is_named = scales_of(model, list(map(len, factors)), first), bool(model._modes())
    return [
        Panel(
            np.asarray(factor),
            along,
            Scale("component", factor.shape[1]),
            "" if is_named else along.name,
            errors=None if errors is None else errors[mode],
        )
        for mode, (factor, along) in enumerate(zip(factors, scales))
        if factor.shape[1]
    ]
