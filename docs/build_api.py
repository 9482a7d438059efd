"""Writes ``api.md`` from the docstrings. Run ``python docs/build_api.py`` after changing one.

The source is read and not imported, so the page does not depend on the libraries installed.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import griffe

PAGE = Path(__file__).resolve().with_name("api.md")
HEAD = """# API reference

After `import invariantc as ic`, `help(ic.detect)` and the like also give types and examples.
`docs/build_api.py` writes this page from the docstrings."""
CHAPTERS = {
    "Graphs and expressions": ("graph",),
    "Moments and thresholds": ("theory",),
    "Programs and operands": ("compiler", "arrays", "runtime"),
    "Detection and recovery": ("pca",),
    "Models": ("models",),
    "Summaries": ("summaries",),
    "Solvers": ("solvers",),
    "Files": ("io",),
    "The atlas": ("experiments",),
    "Errors": ("errors",),
}
# Users meet these as results, or through the options of ``load``.
UNEXPORTED = (
    "experiments.atlas_rows.Row",
    "io.text.read_hif",
    "io.text.read_hyperedges",
    "io.text.read_mpx",
    "io.text.read_table",
    "io.text.read_tns",
    "models.uniqueness.Uniqueness",
)


def public_names() -> dict[str, griffe.Object]:
    """Each object by the dotted name under which users find it."""
    package = griffe.load("invariantc", search_paths=[PAGE.parents[1]], allow_inspection=False)
    found = [package[path] for path in UNEXPORTED]
    for module in package, package["models"], package["solvers"]:
        found += [x for x in module.members.values() if x.is_alias and "." in x.target_path]
    return {x.path: _target(x) for x in sorted(found, key=lambda x: (x.name.lower(), x.name))}


def members(owner: griffe.Object, public: list[griffe.Object]) -> list[griffe.Object]:
    """Methods and properties, with those inherited from a class that has no entry of its own."""
    inherited = [_target(x) for x in owner.inherited_members.values()]
    shown = [*owner.members.values(), *(x for x in inherited if x.parent not in public)]
    return [
        x
        for x in sorted(shown, key=lambda x: x.name)
        if (x.name == "__call__" or not x.name.startswith("_"))
        and (x.is_function or x.docstring or "property" in x.labels)
        and not (x.docstring is None and x.name in _protocol(owner))
    ]


def _protocol(owner: griffe.Object) -> set[str]:
    """The members that its bases describe."""
    return {name for base in owner.mro() for name, x in base.members.items() if x.docstring}


def _target(x: griffe.Object | griffe.Alias) -> griffe.Object:
    return x.final_target if x.is_alias else x


def _title(x: griffe.Object) -> str:
    return f"class {x.name}" if x.is_class else x.name  # or Phase and phase would share an anchor


def _link(x: griffe.Object) -> str:
    return f"[`{x.name}`](#{_title(x).lower().replace(' ', '-')})"


def _is_result(x: griffe.Object) -> bool:
    """Whether it is a class that only the package makes, whose constructor is no use to show."""
    text = x.docstring.value if x.docstring else ""
    signs = ("Make one with", "The result of", "Attributes\n-")
    return x.is_class and "Parameters\n-" not in text and any(sign in text for sign in signs)


def _signature(name: str, x: griffe.Object) -> str:
    if x.is_attribute or (x.is_class and not x.parameters):
        return name
    kinds, words = griffe.ParameterKind, []
    for parameter in x.parameters:
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(parameter.kind, "")
        if parameter.kind is kinds.keyword_only and not any(w.startswith("*") for w in words):
            words.append("*")
        default = "" if stars or parameter.default is None else f"={parameter.default}"
        if parameter.name not in ("self", "cls"):
            words.append(stars + parameter.name + default)
    return f"{name}({', '.join(words)})"


def _paragraphs(x: griffe.Object) -> Iterator[str]:
    """The docstring without its examples."""
    if x.docstring is None:
        raise ValueError(f"{x.path} is public, and has no docstring.")
    # Without a parent, griffe leaves types as they were written, and adds none from the code.
    for section in griffe.Docstring(x.docstring.value).parse("numpy", warnings=False):
        kind = section.kind.value
        if kind == "text":
            yield section.value
        elif kind in ("parameters", "attributes", "returns", "raises"):
            yield f"{kind.capitalize()}:"
            # griffe makes an item of each name in "max_iter, tol".
            groups = groupby(section.value, lambda item: (item.annotation, item.description))
            yield "\n".join(_item(list(items), *shared) for shared, items in groups)
        elif kind != "examples":
            raise ValueError(f"the docstring of {x.path} has a section that is not shown: {kind}.")


def _item(items: list[griffe.DocstringElement], annotation: str | None, text: str) -> str:
    names = ", ".join(getattr(item, "name", "") for item in items)
    head = f"`{names}`" if names else ""
    if annotation:
        head += f" (`{annotation}`)" if names else f"`{annotation}`"
    return f"- {head}: {' '.join(text.split())}".removesuffix(": ")


def _entry(path: str, x: griffe.Object, public: list[griffe.Object]) -> Iterator[str]:
    yield f"### {_title(x)}"
    name = path.removeprefix("invariantc.")
    name = path if name in UNEXPORTED else f"ic.{name}"
    yield f"`{name if _is_result(x) else _signature(name, x)}`"
    yield from _paragraphs(x)
    if not x.is_class:
        return
    if bases := [base for base in x.mro() if base in public]:
        yield f"Derives from {_link(bases[0])}."
    if found := members(x, public):
        yield "Members:"
        lines = []
        for member in found:
            name = f"{x.name}.{member.name}" if "classmethod" in member.labels else member.name
            text = re.sub(r"\n(?=.)", "\n  ", "\n\n".join(_paragraphs(member)))
            lines.append(f"- `{_signature(name, member)}`: {text}")
        yield "\n".join(lines)


def page() -> str:
    """The text of ``api.md``."""
    names = public_names()
    public = list(names.values())
    chapter_of = {part: title for title, parts in CHAPTERS.items() for part in parts}
    chapters: dict[str, list[str]] = {title: [] for title in CHAPTERS}
    for path, x in names.items():
        chapters[chapter_of[x.path.split(".")[1]]].append(path)
    contents, body = [], []
    for title, paths in chapters.items():
        contents.append(f"- **{title}:** {', '.join(_link(names[path]) for path in paths)}")
        body += [f"## {title}", *(p for path in paths for p in _entry(path, names[path], public))]
    links = {name: _link(x) for path, x in names.items() for name in (path, x.name)}
    text = "\n\n".join([HEAD, "\n".join(contents), *body]).replace("``", "`")
    return re.sub(r":\w+:`(.+?)`", lambda role: links.get(role[1], f"`{role[1]}`"), text) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
