"""An estimator's fitted state: its attributes, and the names that a saved file has for them.

Every attribute of an instance that is no parameter is state, and needs no declaration. A class
lists in ``_stored`` those that format 1 holds as plain arrays, and in ``_transient`` those that
are not to be saved. Both add to what its bases list.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

# What set_output, the set_*_request methods and callbacks leave on an instance.
_SKLEARN_SETTINGS = "_sklearn_", "_skl_", "_metadata_request", "_parent_callback_ctx"


@dataclass(frozen=True)
class Stored:
    """How format 1 stores an attribute. In ``_stored``, a bare name stands for the defaults.

    Parameters
    ----------
    attribute
        Its name on the estimator.
    alias
        Its name in a file, if that is not ``attribute`` without the outer underscores. Names in
        files never change, so an attribute that is renamed needs one.
    is_labels
        Whether it holds the user's labels, of any type, rather than arrays or lists of arrays.
    if_absent
        What loading does if a file lacks it. Older files lack an attribute that is added later.
    restore
        Turns what was read into the attribute's type.
    """

    attribute: str
    alias: str | None = None
    is_labels: bool = False
    if_absent: Literal["refuse", "omit", "none"] = "refuse"
    restore: Callable[[Any], Any] = lambda value: value

    @property
    def name(self) -> str:
        """That of its array, or the stem of its numbered arrays."""
        return self.alias or self.attribute.strip("_")


Declarations = tuple[str | Stored, ...]


def optional(*attributes: str) -> Iterator[Stored]:
    """Attributes that only some fits have."""
    return (Stored(attribute, if_absent="omit") for attribute in attributes)


def sizes(attribute: str) -> Stored:
    """An attribute that is one whole number, or a tuple of them."""
    return Stored(attribute, restore=lambda read: tuple(read.tolist()) if np.ndim(read) else read)


def stored_attributes(estimator: type) -> dict[str, Stored]:
    """By attribute, what a class declares, and then what its bases add."""
    found: dict[str, Stored] = {}
    for each in _inherited(estimator, "_stored"):
        entry = Stored(each) if isinstance(each, str) else each
        found.setdefault(entry.attribute, entry)
    return found


def is_fitted(model: Any) -> bool:
    """By scikit-learn's test."""
    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError):  # the latter if its class has no fit
        return False
    return True


def fitted_state(model: Any) -> dict[str, Any]:
    """The values of a model's attributes, the declared ones first."""
    own, skipped = vars(model), {*model.get_params(False), *_inherited(type(model), "_transient")}
    return {
        name: own[name]
        for name in (*stored_attributes(type(model)), *own)
        if name in own and name not in skipped and not name.startswith(_SKLEARN_SETTINGS)
    }


def _inherited(estimator: type, declaration: str) -> Iterator[Any]:
    for base in estimator.__mro__:
        listed = vars(base).get(declaration, ())
        yield from [listed] if isinstance(listed, str) else listed
