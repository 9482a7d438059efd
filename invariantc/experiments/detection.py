"""Studies of ``detect``: how weak a spike each test sees, and how often it fires on noise."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from invariantc.errors import InvariantError, number_between
from invariantc.experiments.noises import draw_noise, later_steps, prepared, suits
from invariantc.experiments.trials import (
    Cell,
    Row,
    Study,
    chosen,
    curves,
    rate,
    shape_of,
    shape_text,
)
from invariantc.graph.named import melon
from invariantc.pca.detect.best_fit import normal_score
from invariantc.pca.detect.detection import detect
from invariantc.pca.recover.recovery import recover
from invariantc.pca.spiked import check_fits_memory, spiked_tensor

TESTS = {
    "melon": "melon, given σ",
    "default": "default",
    "fit": "best fit",
    "invariant": "invariants",
    "recover": "recover",
    "default-sigma": "default, given σ",
    "eigenvalue": "eigenvalue",
    "eigenvalue-sigma": "eigenvalue, given σ",
}
_WITHOUT_SIGMA = "default", "fit", "invariant", "eigenvalue", "recover"

_SHOWN = math.sqrt(10)  # times the unit of beta; that is 100 for 100 x 100 x 100
# The default strengths, in the same unit: from undetectable to certain for the melon, whose
# threshold is about 2.26.
_MULTIPLES = 0.75, 1, 1.25, 1.5, 2, 2.5, _SHOWN, 4


def unit_of_beta(shape: Sequence[int]) -> float:
    """n^(k/4), the order of the weakest spike that any known method finds in a large tensor."""
    return float(math.prod(shape) ** 0.25)


def _tested(test: str, X: Any, alpha: float, seed: int) -> Row:
    if test == "recover":
        p_value = recover(X, rng=seed).p_value
        return {"z_score": normal_score(p_value), "p_value": p_value, "detected": p_value <= alpha}
    statistic: Any = test.removesuffix("-sigma")
    result = detect(
        X,
        graph=melon(X.ndim) if test == "melon" else None,
        sigma=1 if test == "melon" or test.endswith("sigma") else None,
        alpha=alpha,
        rng=seed,
        statistic=None if statistic in ("melon", "default") else statistic,
    )
    return {"z_score": result.z_score, "p_value": result.p_value, "detected": result.detected}


def separation(null: Any, spiked: Any) -> float:
    """One less the intersection over the union of two histograms of z-scores, in bins of 1/2.

    Examples
    --------
    >>> separation(np.array([0.1, 0.2, 0.7]), np.array([0.3, 0.8, 5.0]))
    0.5
    """
    first, second = (Counter(np.floor(2 * scores).tolist()) for scores in (null, spiked))
    return 1 - (first & second).total() / (first | second).total()


class Power(Study):
    """Each test on spikes of growing strength, and on noise alone."""

    name = "detection"

    def __init__(
        self,
        shape: tuple[int, ...],
        noise: str,
        betas: Sequence[float] | None,
        tests: Sequence[str],
        alpha: float,
        then: str = "",
    ) -> None:
        self.methods, self._unit = chosen(tests, TESTS, "a test"), unit_of_beta(shape)
        betas = betas or [float(f"{multiple * self._unit:.3g}") for multiple in _MULTIPLES]
        alpha = number_between(alpha, "alpha", 0, 1)
        self.settings = [
            {"shape": shape_text(shape), "noise": noise, "alpha": alpha, "beta": beta}
            | later_steps(then, shape)
            for beta in sorted({0.0, *betas})
        ]

    def draw(self, setting: Row, random: np.random.Generator) -> Any:
        X, _ = spiked_tensor(shape_of(setting), setting["beta"], setting["noise"], rng=random)
        return prepared(X, setting.get("then", "gaussian"), random)

    def measure(self, method: str, data: Any, setting: Row, seed: int) -> Row:
        return _tested(method, data, setting["alpha"], seed)

    def summarise(self, cells: Sequence[Cell]) -> list[Row]:
        null = {cell.method: cell.column("z_score") for cell in cells if not cell.setting["beta"]}
        return [
            {
                **cell.setting,
                "method": cell.method,
                **rate("detected", cell.column("detected")),
                "one_minus_iou": separation(null[cell.method], cell.column("z_score")),
            }
            for cell in cells
        ]

    def figure(self, cells: Sequence[Cell], summary: Sequence[Row]) -> Any:
        from invariantc.plot import studies

        first = self.settings[0]
        shown = min((s["beta"] for s in self.settings), key=lambda b: abs(b - _SHOWN * self._unit))
        scores = {
            f"β = {cell.setting['beta']:g}" if cell.setting["beta"] else "noise": cell.column(
                "z_score"
            )
            for cell in cells
            if cell.method == self.methods[0] and cell.setting["beta"] in (0, shown)
        }
        separations, powers = (
            {TESTS[test]: curve for test, curve in curves(summary, "beta", *columns).items()}
            for columns in (["one_minus_iou"], ["detected", "low", "high"])
        )
        title = f"{first['shape']}, {first['noise']} noise, {summary[0]['runs']} runs a point"
        return studies.detection_figure(
            title, TESTS[self.methods[0]], scores, separations, powers, first["alpha"]
        )


class FalseAlarms(Study):
    """One test that needs no sigma, on each kind of noise in each shape that suits it."""

    name = "false-alarms"

    def __init__(
        self, shapes: Sequence[tuple[int, ...]], noises: Sequence[str], test: str, alpha: float
    ) -> None:
        self.methods = chosen([test], _WITHOUT_SIGMA, "a test for unknown noise")
        alpha = number_between(alpha, "alpha", 0, 1)
        for shape in shapes:
            check_fits_memory(shape)
        for noise in noises:
            if not any(suits(noise, shape) for shape in shapes):
                raise InvariantError(f"none of the shapes has the modes that {noise} needs.")
        self.settings = [
            {"noise": noise, "shape": shape_text(shape), "alpha": alpha}
            for noise in dict.fromkeys(noises)
            for shape in dict.fromkeys(shapes)
            if suits(noise, shape)
        ]

    def draw(self, setting: Row, random: np.random.Generator) -> Any:
        return draw_noise(setting["noise"], shape_of(setting), random)

    def measure(self, method: str, data: Any, setting: Row, seed: int) -> Row:
        return _tested(method, data, setting["alpha"], seed)

    def summarise(self, cells: Sequence[Cell]) -> list[Row]:
        return [
            {**cell.setting, "method": cell.method, **rate("detected", cell.column("detected"))}
            for cell in cells
        ]

    def figure(self, cells: Sequence[Cell], summary: Sequence[Row]) -> Any:
        from invariantc.plot import studies

        rates = [(r["noise"], r["shape"], r["detected"], r["low"], r["high"]) for r in summary]
        title = f"False alarms of the {self.methods[0]} test, in {summary[0]['runs']:,} runs each"
        return studies.rates_figure(title, rates, summary[0]["alpha"], "false alarms")
