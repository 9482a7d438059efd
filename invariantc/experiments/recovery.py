"""Studies of ``recover`` and ``recover_all``: overlaps with the truth, and counts of spikes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from invariantc.arrays import source_of
from invariantc.arrays.system.memory import resolve_limit
from invariantc.errors import InvariantError, number_between, whole_number
from invariantc.experiments.detection import unit_of_beta
from invariantc.experiments.noises import later_steps, prepared
from invariantc.experiments.trials import (
    Cell,
    Row,
    Study,
    average,
    chosen,
    curves,
    rate,
    shape_of,
    shape_text,
)
from invariantc.graph.graph import Graph
from invariantc.graph.named import melon, tadpole, tetrahedron
from invariantc.pca.recover.baselines import METHODS, PLAIN_STEPS, from_graph, iterated
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.pca.recover.recovery import recover
from invariantc.pca.recover.spikes import MOST_FOUND, recover_all
from invariantc.pca.spiked import spiked_tensor
from invariantc.theory.ensembles import noise_symmetry
from invariantc.theory.kac_rice import kac_rice_law

_GRAPHS: dict[str, Callable[[int], Graph]] = {
    "melon": melon,
    "tadpole": tadpole,
    "tetrahedron": lambda _: tetrahedron(),
}
# The default strengths over the noise's best rank-one fit: roughly geometric, on both sides of the
# recovery transition.
_TIMES_THE_NOISE = 0.62, 0.75, 0.92, 1.1, 1.25, 1.5, 1.85


def methods_for(order: int, noise: str) -> list[str]:
    """The tadpole and homotopy need a symmetric spike, and the tetrahedron has order 3."""
    unsuited = ["tadpole", "homotopy"] * (noise != "symmetric") + ["tetrahedron"] * (order != 3)
    return [name for name in (*_GRAPHS, *METHODS, "default", "perf") if name not in unsuited]


def _overlap(planted: Sequence[Any], found: Sequence[Any]) -> float:
    return float(np.mean([abs(u @ np.ravel(v)) for u, v in zip(planted, found)]))


class Overlaps(Study):
    """Each method alone, and after 100 power iterations ("p-"). "perf" climbs from the truth."""

    name = "recovery"

    def __init__(
        self,
        shape: tuple[int, ...],
        noise: str,
        betas: Sequence[float] | None,
        methods: Sequence[str] | None,
    ) -> None:
        edge = kac_rice_law(shape, noise_symmetry(noise, len(shape))).edge
        known = methods_for(len(shape), noise)
        what = f"a method for order {len(shape)} and {noise} noise"
        self.methods = known if methods is None else chosen(methods, known, what)
        betas = betas or [float(f"{multiple * edge:.2g}") for multiple in _TIMES_THE_NOISE]
        self.settings = [
            {"shape": shape_text(shape), "noise": noise, "beta": beta}
            for beta in sorted(set(betas))
        ]

    def draw(self, setting: Row, random: np.random.Generator) -> Any:
        return spiked_tensor(shape_of(setting), setting["beta"], setting["noise"], rng=random)

    def measure(self, method: str, data: Any, setting: Row, seed: int) -> Row:
        X, planted = data
        if method == "default":
            found = recover(X, rng=seed)
            estimate = float(np.mean(found.overlaps or 0))
            return {"overlap": _overlap(planted, found.vectors), "estimated_overlap": estimate}
        problem = SpikeProblem(source_of(X), None, seed, resolve_limit(None))
        if method == "perf":
            truth = problem.implicit(problem.tensor).on([u[:, np.newaxis] for u in planted])
            return {"overlap": _overlap(planted, problem.refined(problem.tensor, truth).factors)}
        if method in METHODS:
            start = METHODS[method](problem)
        else:
            start = from_graph(problem, _GRAPHS[method](problem.order))
        columns = iterated(problem, start)
        return {"overlap": _overlap(planted, start), "p_overlap": _overlap(planted, columns)}

    def summarise(self, cells: Sequence[Cell]) -> list[Row]:
        names = {"overlap": "{}", "p_overlap": "p-{}", "estimated_overlap": "{}'s estimate"}
        return [
            {**cell.setting, "method": name.format(cell.method)}
            | average("overlap", cell.column(column))
            for cell in cells
            for column, name in names.items()
            if column in cell.results[0]
        ]

    def figure(self, cells: Sequence[Cell], summary: Sequence[Row]) -> Any:
        from invariantc.plot import studies

        first, lines = summary[0], curves(summary, "beta", "overlap", "low", "high")
        others = [name for name in self.methods if name not in ("default", "perf")]
        panels = {
            "Each method alone": {name: lines[name] for name in others},
            f"After {PLAIN_STEPS} power iterations (p-)": {
                name: lines[f"p-{name}"] for name in others
            },
        }
        title = f"{first['shape']}, {first['noise']} noise, {first['runs']} runs a point"
        return studies.recovery_figure(
            title, panels if others else {"": {}}, lines.get("default"), lines.get("perf")
        )


class SpikeCounts(Study):
    """``recover_all`` on tensors with up to ``most`` spikes, each ``multiple`` times n^(k/4)."""

    name = "spikes"
    methods = ("recover_all",)

    def __init__(
        self,
        shapes: Sequence[tuple[int, ...]],
        noise: str,
        most: int,
        multiple: float,
        then: str = "",
    ) -> None:
        if whole_number(most, "the most spikes", 0, InvariantError) >= MOST_FOUND:
            raise InvariantError(f"the most spikes must be below {MOST_FOUND}; got {most}.")
        multiple = number_between(multiple, "the multiple", 0)
        self.settings = [
            {
                "shape": shape_text(shape),
                "noise": noise,
                "beta": round(multiple * unit_of_beta(shape), 3),
                "spikes": count,
                **later_steps(then, shape),
            }
            for count in range(most + 1)
            for shape in dict.fromkeys(shapes)
        ]

    def draw(self, setting: Row, random: np.random.Generator) -> Any:
        strengths = [setting["beta"]] * setting["spikes"]
        X, _ = spiked_tensor(shape_of(setting), strengths, setting["noise"], rng=random)
        return prepared(X, setting.get("then", "gaussian"), random)

    def measure(self, method: str, data: Any, setting: Row, seed: int) -> Row:
        return {"found": len(recover_all(data, rng=seed))}

    def summarise(self, cells: Sequence[Cell]) -> list[Row]:
        return [c.setting | rate("right", c.column("found") == c.setting["spikes"]) for c in cells]

    def figure(self, cells: Sequence[Cell], summary: Sequence[Row]) -> Any:
        from invariantc.plot import studies

        rates = [
            (f"{r['spikes']} planted", r["shape"], r["right"], r["low"], r["high"]) for r in summary
        ]
        title = f"Counting spikes in {summary[0]['noise']} noise, in {summary[0]['runs']} runs each"
        return studies.rates_figure(title, rates, None, "counted right")
