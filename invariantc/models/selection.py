"""The evidence on which a decomposition's rank is chosen, as a table and a plot."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from invariantc.errors import InvariantError
from invariantc.models.decomposition.base import Decomposition
from invariantc.models.decomposition.resampling import held_out_error, split_half
from invariantc.summaries.summary import Summarised, Summary
from invariantc.summaries.tables import Table
from invariantc.summaries.text import Share, format_shape

if TYPE_CHECKING:
    import pandas as pd

    from invariantc.plot import Figure


@dataclass(frozen=True)
class RankEvidence:
    """One row of a :class:`RankSelection`."""

    rank: Any
    relative_error: float
    held_out_error: float
    over_noise: float
    core_consistency: float
    restarts: float
    halves: float
    degenerate: bool
    sound: bool
    verdict: str


@dataclass(frozen=True)
class RankSelection(Summarised):
    """The result of :func:`select_rank`.

    Attributes
    ----------
    best
        The last rank whose model is sound, or the first if none is.
    models : dict
        By rank, the fitted estimator.
    """

    best: Any
    models: dict[Any, Any]
    rows: Sequence[RankEvidence]

    def to_frame(self) -> pd.DataFrame:
        """A row for each rank. A figure that does not apply is NaN.

        ================  ==========================================================================
        relative_error    On all the entries
        held_out_error    The same on a random tenth of them, for a fit to the others
        over_noise        The weakest part's strength, over what the noise would give its best fit
        core_consistency  Near 100 if the components do not interact
        restarts, halves  The congruence of fits from two starts, and to two halves of the samples
        degenerate        Whether components cancel or repeat each other
        sound, verdict    Whether the model passes the checks of ``"auto"``, or the first it fails
        ================  ==========================================================================
        """
        return self._table().to_frame()

    def _table(self) -> Table:
        return Table.of_records("ranks", list(map(asdict, self.rows)))

    def summary(self) -> Summary:
        """The best rank, and the evidence for each."""
        model, shown = self.models[self.best], dict[str, Any]()
        for name, values in self._table().columns:
            if name in ("relative_error", "held_out_error"):
                title = "explained" if name == "relative_error" else "held out"
                shown[title] = [Share(1 - error**2) for error in values]
            elif name not in ("degenerate", "sound"):
                shown[name.replace("_", " ")] = values
        rows = {
            "model": type(model).__name__,
            "options": [each for each in model._options() if not each.startswith("rank=")],
            "shape": format_shape(model._data_shape, model.dims_),
        }
        doubts = ["no rank passes the checks."] * (not any(row.sound for row in self.rows))
        return Summary.of(
            f"best rank: {self.best}", rows, [Table("ranks", shown, most=None)], doubts
        )

    def __str__(self) -> str:
        return self.summary()

    def plot(self, *, ax: Any = None) -> Figure:
        """A matplotlib figure with a panel for each kind of evidence, in ``ax`` if given."""
        from invariantc.plot import rank_figure

        table = self.to_frame()
        columns, ranks = {name: table[name].to_numpy() for name in table}, list(table.index)
        return rank_figure(list(map(str, ranks)), columns, ranks.index(self.best), ax)


def select_rank(model: Any, X: Any, ranks: Iterable[Any] = range(1, 7)) -> RankSelection:
    """Fit a decomposition at each of these ranks, and gather the evidence for and against it.

    Parameters
    ----------
    model
        A ``CP``, ``Tucker`` or ``ODECO``, whose other parameters are kept. It is left as it is.
    ranks
        From the lowest up.

    Examples
    --------
    >>> import invariantc as ic
    >>> X, _ = ic.spiked_tensor((12, 13, 14), beta=[60, 40], rng=1)
    >>> evidence = select_rank(ic.models.CP(), X, [1, 2, 3])
    >>> evidence.best, evidence.to_frame()["verdict"].tolist()
    (2, ['sound', 'sound', 'not above the noise'])
    """
    if not isinstance(model, Decomposition):
        raise InvariantError(f"select_rank needs a CP, Tucker or ODECO; got {model!r:.60}.")
    wanted = _checked_ranks(ranks)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the table says it all
        models = {rank: clone(model).set_params(rank=rank).fit(X) for rank in wanted}
        counted = clone(model).set_params(rank="auto").fit(X)
        found = [fitted._evidence for fitted in models.values()]
        # A background is more signal, which says nothing of how strong noise could make a part.
        is_background = any(each["over_noise"] < 1 and each["is_signal"] for each in found)
        level = "over_white_noise" if is_background and not counted.weighted_ else "over_noise"
        rows = [_evidence(rank, fitted, counted, level, X) for rank, fitted in models.items()]
    best = next((row.rank for row in reversed(rows) if row.sound), rows[0].rank)
    return RankSelection(best, models, rows)


def _checked_ranks(ranks: Any) -> list[Any]:
    given = list(ranks) if np.iterable(ranks) and not isinstance(ranks, str) else []
    if not given or any(isinstance(rank, str) for rank in given):
        raise InvariantError(f"ranks must be a list of ranks, such as range(1, 7); got {ranks!r}.")
    plain = (np.asarray(rank, object).tolist() for rank in given)
    listed = dict.fromkeys(tuple(rank) if isinstance(rank, list) else rank for rank in plain)
    with suppress(TypeError):  # fit says what is wrong with a rank
        return sorted(
            listed, key=lambda rank: sum(each or np.inf for each in np.ravel(rank).tolist())
        )
    return list(listed)


def _evidence(rank: Any, fitted: Any, counted: Any, level: str, X: Any) -> RankEvidence:
    """``counted`` has the automatic rank, and so knows how many spikes the noise leaves."""
    found, whole = fitted._evidence, getattr(fitted, "_whole", ())
    excess = np.delete(np.subtract(fitted.rank_, counted.rank_), whole)
    is_counted = bool((excess <= 0).all()) and counted._evidence["is_signal"]
    causes = {
        "has spare components": found["has_spare"],
        "degenerate": found["degenerate"],
        "not above the noise": not is_counted and not found["is_signal"],
        "core not consistent": not found["determined"] and found["core_consistency"] < 0,
        "not reproduced": not found["determined"],
        "adds too little to be told from the noise": not is_counted,
    }
    verdict = next((cause for cause, holds in causes.items() if holds), "sound")
    data = fitted._new_data(X)
    return RankEvidence(
        rank,
        fitted.relative_error_,
        held_out_error(fitted, data),
        found[level],
        found["core_consistency"],
        found["restarts"],
        split_half(fitted, data),
        found["degenerate"],
        verdict == "sound",
        verdict,
    )
