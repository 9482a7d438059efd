"""An atlas as one HTML page. The template escapes all that is not marked here as markup."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from invariantc.experiments.atlas_rows import Row, Settings
from invariantc.plot.drawing import graph_svg, slot_svg
from invariantc.runtime.progress import progress
from invariantc.theory.formulas import html_terms, is_implicit, to_latex

_SORT_KEYS: dict[str, Callable[[Row], Any]] = {
    "name": lambda row: (not row.name, row.name.casefold(), row.graph.degree, row.graph.einsum),
    "beta": lambda row: row.beta,
    "flops": lambda row: row.flops,
    "degree": lambda row: row.graph.degree,
    "automorphisms": lambda row: row.automorphisms,
    "faces": lambda row: sum(row.faces.values()) if row.faces else None,
    "gurau_degree": lambda row: row.gurau_degree,
    "melonic": lambda row: not row.melonic,
    "mean": lambda row: row.mean_value,
    "variance": lambda row: row.variance_value,
}


def page(rows: Sequence[Row], settings: Settings) -> str:
    """The whole document."""
    colored = settings.kind != "symmetric"
    orders = sorted({row.graph.order for row in rows})
    script = _resource("atlas.js")
    return _template().render(
        rows=rows,
        settings=settings,
        orders=orders,
        drawings=_drawings(rows, colored),
        legend=[Markup(slot_svg(slot)) for slot in range(orders[-1] * colored)],
        places={column: _places(list(map(key, rows))) for column, key in _SORT_KEYS.items()},
        style=Markup(_resource("atlas.css")),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        terms=lambda formula: [Markup(term) for term in html_terms(formula)],
        latex=to_latex,
        scientific=_scientific,
    )
    environment.tests["implicit"] = is_implicit
    return environment.from_string(_resource("atlas.html.jinja"))


def _resource(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _drawings(rows: Sequence[Row], colored: bool) -> list[Markup]:
    drawings = []
    with progress(f"Drawing {len(rows):,} graphs", len(rows)) as tick:
        for row in rows:
            svg = graph_svg(
                row.graph.vertices, row.graph.legs, colored=colored, conjugated=row.graph.conjugated
            )
            drawings.append(Markup(svg or ""))
            tick(1)
    return drawings


def _places(values: Sequence[Any]) -> list[int | str]:
    """Each value's place in sorted order, since the browser's numbers could not hold them all."""
    places = {value: place for place, value in enumerate(sorted(set(values) - {None}))}
    return [places.get(value, "") for value in values]


def _scientific(value: int | Fraction) -> Markup:
    number = Decimal(value.numerator) / value.denominator
    if abs(number) < 10_000:
        return Markup(f"{float(number):.4g}")
    mantissa, exponent = f"{number:.2e}".split("e")
    return Markup(f"{mantissa}&nbsp;×&nbsp;10<sup>{int(exponent)}</sup>")
