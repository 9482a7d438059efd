"""An estimator from its name and the options of ``fit``."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.messages import Flags, as_options, model_name
from invariantc.cli.startup import load_estimators
from invariantc.models.catalog import BUILT_IN

MODELS = tuple(map(model_name, BUILT_IN))

# An option sets the first of its parameters that the model has.
_PARAMETERS = {
    "--rank": ("rank", "n_components", "n_clusters"),
    "--components": ("n_components", "n_clusters"),
    "--seed": ("random_state",),
    "--memory-limit": ("memory_limit",),
}
_WORDS = {"none": None, "true": True, "false": False}


def _letters(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).lower()


def estimator(name: str, options: Mapping[str, object], settings: Iterable[str]) -> Any:
    """The unfitted model. ``options`` are by their flags, and ``settings`` are ``NAME=VALUE``."""
    title = next((each for each in BUILT_IN if _letters(each) == _letters(name)), None)
    if title is None:
        raise ic.InvariantError(f"there is no model {name!r}. Choose from {', '.join(MODELS)}.")
    load_estimators()
    model = getattr(ic.models, title)()
    known = list(model.get_params())
    given = [(k, _PARAMETERS[k], str(value)) for k, value in options.items() if value is not None]
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise ic.InvariantError(
                f"write --set NAME=VALUE, as in --set tol=1e-4; got {setting!r}."
            )
        given.append((f"--set {key}", (key.strip().lower().replace("-", "_"),), text))
    flags: dict[str, str] = {}
    for flag, candidates, text in given:
        if (parameter := next((each for each in candidates if each in known), None)) is None:
            raise ic.InvariantError(
                f"{flag} does not apply to {model_name(title)}, whose parameters are "
                f"{', '.join(map(repr, known))}."
            )
        if parameter in flags:
            raise ic.InvariantError(f"{flags[parameter]} and {flag} both give {parameter!r}.")
        flags[parameter] = flag
        read = {"memory_limit": arg.read_bytes, "init": _saved_fit}.get(parameter, read_value)
        model.set_params(**{parameter: read(text)})
    return model


def _saved_fit(text: str) -> Any:
    model = ic.load_model(text) if text.lower().endswith(".npz") else None
    if not isinstance(model, ic.models.CP | ic.models.ODECO):
        raise ic.InvariantError(f"--set init takes the .npz of fit cp or odeco; got {text!r}.")
    return model


def files_in(settings: Iterable[str] | None) -> list[Path]:
    """Those that ``--set`` reads."""
    values = (setting.partition("=")[2] for setting in settings or ())
    return [Path(value) for value in values if value.lower().endswith(".npz")]


def flags_of(model: Any) -> Flags:
    """The option that sets each of its parameters."""
    flags = {name: f"--set {name}" for name in model.get_params()}
    for flag, candidates in _PARAMETERS.items():
        flags |= dict.fromkeys([name for name in candidates if name in flags][:1], flag)
    return flags | ({"n_clusters": "--clusters"} if "n_clusters" in flags else {})


@contextmanager
def naming_options(flags: Flags) -> Iterator[None]:
    """Errors within it have these options for a model's parameters."""
    try:
        yield
    except ic.InvariantError as error:
        raise ic.InvariantError(as_options(str(error), flags)) from error


def read_value(text: str) -> Any:
    """A number, a word, or a tuple of those.

    Examples
    --------
    >>> [read_value(text) for text in ("3", "1e-4", "Auto", "false", "5,none,2", "2x3")]
    [3, 0.0001, 'auto', False, (5, None, 2), (2, 3)]
    """
    values = tuple(map(_scalar, arg.read_shape(text.lower().strip("(),"))))
    return values if values[1:] or "," in text else values[0]


def _scalar(part: int | str) -> Any:
    if isinstance(part, int):
        return part
    with suppress(ValueError):
        return float(part)
    return _WORDS.get(part, part)
