"""The laws of the noise, and the propagator by which each pairs two copies of the tensor."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations
from math import factorial, prod
from typing import Any, NamedTuple

from invariantc.errors import InvariantError, LimitError, ShapeError, whole_number
from invariantc.graph.canonical import Symmetry, joined_modes, mode_groups
from invariantc.graph.coefficients import as_coefficient

NOISES = ("iid", "symmetric", "antisymmetric", "traceless", "complex", "haar")
MAX_PAIRINGS = 5040  # 7!; each pair of copies is summed over the terms of the propagator


@dataclass(frozen=True)
class Noise:
    """Real noise from independent entries of mean 0 and variance 1, perhaps symmetrised.

    Parameters
    ----------
    symmetric
        The modes over whose orders the entries are averaged: one group such as ``(0, 1)``, several
        such as ``[(0, 1), (2, 3)]``, or ``True`` for all.
    cumulants
        Of an entry, from the third on, as numbers or symbols. Those that are left out are zero.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.mean(ic.melon(), noise=ic.Noise(symmetric=(0, 1))).factor()
    n**2*(n + 1)/2
    >>> ic.variance(ic.melon(), noise=ic.Noise(cumulants=[2, 6]))  # exponential entries
    8*n**3
    """

    symmetric: Any = ()
    cumulants: Sequence[Any] = ()

    def __post_init__(self) -> None:
        if not isinstance(symmetric := self.symmetric, bool):
            given = list(symmetric) if isinstance(symmetric, Iterable) else [symmetric]
            groups = given if all(isinstance(each, list | tuple) for each in given) else [given]
            symmetric = tuple(
                tuple(whole_number(mode, "a symmetric mode", 0, ShapeError) for mode in group)
                for group in groups
            )
        is_list = isinstance(self.cumulants, Iterable)
        cumulants = tuple(map(as_coefficient, self.cumulants)) if is_list else (None,)
        if None in cumulants:
            raise InvariantError(
                f"cumulants must list real numbers or symbols; got {self.cumulants!r}."
            )
        vars(self).update(symmetric=symmetric or (), cumulants=cumulants)

    def __str__(self) -> str:
        groups = ["all"] if self.symmetric is True else self.symmetric
        cumulants = f"cumulants {', '.join(map(str, self.cumulants))}" * bool(self.cumulants)
        traits = [*(f"symmetric in modes {group}" for group in groups), *filter(None, [cumulants])]
        return f"iid ({'; '.join(traits)})" if traits else "iid"


NoiseLike = str | Noise


class Pairing(NamedTuple):
    """A term of a propagator. The second copy's slots are numbered after the first's.

    Of the ``joins``, ``traces`` lie within each copy.
    """

    joins: tuple[tuple[int, int], ...]
    is_odd: bool = False
    traces: int = 0


@dataclass(frozen=True)
class Ensemble:
    """A noise at one order.

    Attributes
    ----------
    symmetry
        The modes over whose orders it is averaged, with signs if it is antisymmetric.
    kind
        ``"plain"``, ``"antisymmetric"``, ``"traceless"``, ``"complex"``, or those divided by their
        norm: ``"haar"`` if complex and ``"spherical"`` if plain.
    cumulants
        From the third to the last that is not zero.
    """

    symmetry: Symmetry
    kind: str = "plain"
    cumulants: tuple[Any, ...] = ()

    @property
    def is_complex(self) -> bool:
        """Whether a copy pairs only with a conjugate."""
        return self.kind in ("complex", "haar")

    @property
    def is_signed(self) -> bool:
        """Whether exchanging two modes changes the sign."""
        return self.kind == "antisymmetric"

    @property
    def is_polynomial(self) -> bool:
        """Whether its moments are polynomials in the sizes, and not ratios of them."""
        return self.kind not in ("traceless", "haar", "spherical")

    @property
    def unsigned_symmetry(self) -> Symmetry:
        """The modes that can be exchanged with no change at all."""
        return tuple(range(len(self.symmetry))) if self.is_signed else self.symmetry

    @property
    def orders(self) -> int:
        """The number of orders of the slots over which it is averaged."""
        return order_count(self.symmetry)

    @property
    def most_traces(self) -> int:
        """In a term of the propagator."""
        return len(self.symmetry) // 2 if self.kind == "traceless" else 0

    @property
    def propagator(self) -> tuple[Pairing, ...]:
        """Its terms. Each is to be divided by ``orders``, and has its first trace weights."""
        return _propagator(self)

    def trace_weights(self, size: Any) -> list[Any]:
        """From the projection of a polynomial of degree k on the harmonic ones."""
        order = len(self.symmetry)
        return [-2 * j / (size + 2 * (order - 1 - j)) for j in range(1, self.most_traces + 1)]

    def norm_moment(self, entries: Any, copies: int) -> Any:
        """What a Gaussian moment is divided by, since norm and direction are independent."""
        step = {"haar": 1, "spherical": 2}.get(self.kind)
        return prod(entries + step * pair for pair in range(copies // 2)) if step else 1


def ensemble_of(noise: Any, order: int) -> Ensemble:
    """The one that a user means."""
    ordered, symmetric = tuple(range(order)), (0,) * order
    if isinstance(noise, Ensemble):
        return noise
    if isinstance(noise, Noise):
        groups = [ordered] if noise.symmetric is True else noise.symmetric
        if (last := max((mode for group in groups for mode in group), default=-1)) >= order:
            raise ShapeError(f"the noise is symmetric in mode {last}, but the order is {order}.")
        count = max((k for k, value in enumerate(noise.cumulants, 1) if value), default=0)
        return Ensemble(
            joined_modes(order, filter(None, groups)), "plain", (*noise.cumulants[:count],)
        )
    if not isinstance(noise, str) or noise not in NOISES:
        raise InvariantError(
            f"noise must be {', '.join(map(repr, NOISES))} or an ic.Noise; got {noise!r}."
        )
    symmetry = symmetric if noise in ("symmetric", "antisymmetric", "traceless") else ordered
    return Ensemble(symmetry, "plain" if noise in ("iid", "symmetric") else noise)


def real_ensemble(noise: Any, order: int) -> Ensemble:
    """The same, for a test or an estimator."""
    if (ensemble := ensemble_of(noise, order)).is_complex:
        raise InvariantError(
            f"tests and thresholds are for real tensors, but {noise} noise is complex. Its "
            "moments are those of mean, variance and cumulant."
        )
    return ensemble


def noise_symmetry(noise: Any, order: int) -> Symmetry:
    """For a method that holds only in real Gaussian noise, perhaps symmetrised."""
    ensemble = real_ensemble(noise, order)
    if ensemble != Ensemble(ensemble.symmetry):
        raise InvariantError(
            f"this needs Gaussian noise that is iid, symmetric or partly symmetric; got {noise}."
        )
    return ensemble.symmetry


def order_count(symmetry: Symmetry) -> int:
    """The number of orders of the slots that keep each within its class."""
    return prod(map(factorial, Counter(symmetry).values()))


def is_odd(items: Sequence[int]) -> bool:
    """Whether sorting them takes an odd number of exchanges."""
    return sum(first > second for first, second in combinations(items, 2)) % 2 == 1


@cache
def _propagator(ensemble: Ensemble) -> tuple[Pairing, ...]:
    order = len(ensemble.symmetry)
    terms = prod(range(1, 2 * order, 2)) if ensemble.most_traces else ensemble.orders
    if terms > MAX_PAIRINGS:
        raise LimitError(
            f"symmetric noise is limited to order 7, and traceless noise to 5; got order {order}."
        )
    if ensemble.most_traces:
        return tuple(
            Pairing(joins, traces=sum(second < order for _, second in joins))
            for joins in _matchings(tuple(range(2 * order)))
        )
    images = [tuple(range(order))]
    for group in mode_groups(ensemble.symmetry):
        moves = [dict(zip(group, moved)) for moved in permutations(group)]
        images = [tuple(move.get(k, k) for k in image) for image in images for move in moves]
    return tuple(
        Pairing(tuple(enumerate(order + k for k in image)), ensemble.is_signed and is_odd(image))
        for image in images
    )


def _matchings(slots: tuple[int, ...]) -> Iterator[tuple[tuple[int, int], ...]]:
    if not slots:
        yield ()
    for position in range(1, len(slots)):
        for rest in _matchings(slots[1:position] + slots[position + 1 :]):
            yield ((slots[0], slots[position]), *rest)
