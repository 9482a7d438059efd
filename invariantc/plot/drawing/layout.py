"""A straight-line layout of a connected simple graph, by stress majorisation and forces.

Several starts are improved side by side, and the one that reads best is kept. Points are complex
numbers, and an array of them has one row for each start.
"""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]
Floats = NDArray[np.float64]
Links = NDArray[np.intp]

# More starts and steps give fewer crossings, but a graph must still draw at once in a notebook.
_RANDOM_STARTS = 24
_CYCLE_STARTS = 12  # Tutte embeddings, each with another cycle as its outer face
_REFINED_STARTS = 10  # the best starts, which get the costlier force-directed steps
_MAJORISATION_STEPS = 40  # for every random start
_FORCE_STEPS = 50  # for every refined start, with a shrinking step length
_ROOM = 0.62  # that a node wants between itself and a link, in units of a link's length
_REPULSION = 1.5  # the weight of a link's push on a node, where stress has 1 for a neighbour
_DISTANCE_FLOOR = 1e-9  # in link lengths; avoids dividing by zero where points coincide


def place(count: int, lengths: Mapping[tuple[int, int], float]) -> Points:
    """A point for each node, given the length that each link should have."""
    if count <= 2:
        return np.array([0, sum(lengths.values())][:count], dtype=complex)
    links = np.array(list(lengths), dtype=np.intp)
    wanted = _path_lengths(count, lengths)
    rng = np.random.default_rng(0)
    scattered = rng.normal(size=(_RANDOM_STARTS, count, 2)) @ np.array([1, 1j])
    stretched = _majorise(np.vstack([_classical_scaling(wanted), scattered]), wanted)
    framed = [_tutte(cycle, links, count) for cycle in _short_cycles(count, links)]
    starts = np.vstack([*(start * wanted.max() * 0.7 for start in framed), stretched])
    # Nodes that coincide would never part.
    starts += 1e-3 * scattered[0]
    promise = _crossings(starts, links) + 4 * _stress(starts, wanted)
    finalists = starts[np.argsort(promise.round(3), kind="stable")[:_REFINED_STARTS]]
    points = _force_directed(finalists, wanted, links)
    return _upright(points[np.argmin(_penalty(points, wanted, links).round(3))], links)


def from_links(points: Points, links: Links) -> tuple[Points, Floats]:
    """For each node and link, the way from the link's nearest point, and how far along that is."""
    start, end = points[..., None, links[:, 0]], points[..., None, links[:, 1]]
    offset, span = points[..., None] - start, end - start
    along = np.clip((offset * span.conj()).real / (abs(span) ** 2 + _DISTANCE_FLOOR), 0, 1)
    return offset - along * span, along


def is_apart(count: int, links: Links) -> NDArray[np.bool_]:
    """For each node and link, whether the link does not end at the node."""
    return np.asarray((np.arange(count)[:, None, None] != links).all(axis=-1))


def _path_lengths(count: int, lengths: Mapping[tuple[int, int], float]) -> Floats:
    table = np.where(np.eye(count), 0, np.inf)
    for (first, second), length in lengths.items():
        table[first, second] = table[second, first] = length
    for via in range(count):
        table = np.minimum(table, table[:, [via]] + table[via])
    return table


def _weights(wanted: Floats) -> Floats:
    return np.divide(1, wanted**2, out=np.zeros_like(wanted), where=wanted > 0)


def _differences(points: Points) -> Points:
    return points[..., :, None] - points[..., None, :]


def _classical_scaling(wanted: Floats) -> Points:
    """Classical scaling, which gets chains straight and rings round."""
    centring = np.eye(len(wanted)) - 1 / len(wanted)
    values, vectors = np.linalg.eigh(-centring @ wanted**2 @ centring / 2)
    return np.asarray(vectors[:, -2:] * np.sqrt(values[-2:].clip(0)) @ np.array([1j, 1]))


def _majorise(points: Points, wanted: Floats) -> Points:
    """Stress majorisation: bring distances on the page close to distances in the graph."""
    weights = _weights(wanted)
    inverse = np.linalg.pinv(
        np.diag(weights.sum(axis=1)) - weights, hermitian=True, rtol=_DISTANCE_FLOOR
    )
    for _ in range(_MAJORISATION_STEPS):
        between = _differences(points)
        points = (between * (weights * wanted / (abs(between) + _DISTANCE_FLOOR))).sum(
            axis=-1
        ) @ inverse
    return points


def _short_cycles(count: int, links: Links) -> list[list[int]]:
    neighbours: list[list[int]] = [[] for _ in range(count)]
    for first, second in links.tolist():
        neighbours[first].append(second)
        neighbours[second].append(first)
    found = {
        frozenset(cycle): cycle
        for first, second in links.tolist()
        for cycle in _cycles_through(first, second, neighbours)
    }
    return list(islice(sorted(found.values(), key=len, reverse=True), _CYCLE_STARTS))


def _cycles_through(first: int, second: int, neighbours: list[list[int]]) -> Iterator[list[int]]:
    """The shortest way round from one end of a link to each other neighbour of its other end."""
    paths, queue = {first: [first]}, [first]
    for node in queue:
        for other in neighbours[node]:
            if other == second and node != first:
                yield [*paths[node], second]
            elif other != second and other not in paths:
                paths[other] = [*paths[node], other]
                queue.append(other)


def _tutte(cycle: list[int], links: Links, count: int) -> Points:
    """Tutte's drawing: a cycle as the frame, and every other node amid its neighbours."""
    system = np.zeros((count, count))
    system[links[:, 0], links[:, 1]] = system[links[:, 1], links[:, 0]] = -1
    degrees = -system.sum(axis=1)
    system += np.diag(degrees)
    system[cycle] = np.eye(count)[cycle]
    frame = np.zeros(count, dtype=complex)
    frame[cycle] = np.exp(2j * np.pi * np.arange(len(cycle)) / len(cycle))
    points = np.linalg.solve(system, frame).astype(complex)
    # A leaf has landed on its neighbour. Send it outwards.
    points[degrees == 1] *= 1.4
    return points


def _force_directed(points: Points, wanted: Floats, links: Links) -> Points:
    """Lower the stress while links repel nodes, which keeps most new crossings out."""
    weights, apart = _weights(wanted), is_apart(len(wanted), links)
    at_start, at_end = np.eye(len(wanted))[links.T]
    rate = 0.7 / (weights.sum(axis=1) + 2 * _REPULSION)
    for longest in np.geomspace(0.15, 0.02, _FORCE_STEPS):
        between = _differences(points)
        force = (between * (weights * (wanted / (abs(between) + _DISTANCE_FLOOR) - 1))).sum(axis=-1)
        away, along = from_links(points, links)
        gap = abs(away) + _DISTANCE_FLOOR
        push = away * (_REPULSION * _ROOM * apart * (_ROOM / gap - 1).clip(0) / gap)
        force += push.sum(axis=-1)
        force -= (push * (1 - along)).sum(axis=-2) @ at_start + (push * along).sum(axis=-2) @ at_end
        step = rate * force
        points = points + step * np.minimum(1, longest / (abs(step) + _DISTANCE_FLOOR))
    return points


def _stress(points: Points, wanted: Floats) -> Floats:
    """The mean squared relative error of the distances, at the best scale."""
    ratios = abs(_differences(points))[..., wanted > 0] / wanted[wanted > 0]
    return np.asarray(1 - ratios.mean(axis=-1) ** 2 / (ratios**2).mean(axis=-1))


def _crossings(points: Points, links: Links) -> Floats:
    start, end = points[..., links[:, 0], None], points[..., links[:, 1], None]
    sides = ((points[..., None, :] - start) * (end - start).conj()).imag
    straddles = sides[..., links[:, 0]] * sides[..., links[:, 1]] < -_DISTANCE_FLOOR
    return np.asarray((straddles & straddles.swapaxes(-1, -2)).sum(axis=(-1, -2)) / 2)


def _penalty(points: Points, wanted: Floats, links: Links) -> Floats:
    """Crossings, distortion and the narrowest gap, in units of one crossing."""
    gaps = abs(from_links(points, links)[0])[:, is_apart(len(wanted), links)]
    crowding = (_ROOM / (gaps.min(axis=-1) + _DISTANCE_FLOOR) - 1).clip(0)
    return np.asarray(_crossings(points, links) + 7 * _stress(points, wanted) + crowding)


def _upright(points: Points, links: Links) -> Points:
    """Turn the drawing so that it lies flat, and a mirror line is level or plumb."""
    points = points - points.mean()
    axes = np.concatenate([points[links[:, 0]] - points[links[:, 1]], points])
    turns = np.exp(-1j * np.angle(axes))
    turned = np.concatenate([turns, 1j * turns, -turns, -1j * turns])[:, None] * points
    lopsided = [
        abs(turned[:, :, None] - image[:, None, :]).min(axis=-1).mean(axis=-1)
        for image in (turned.conj(), -turned.conj())
    ]
    height, top = np.ptp(turned.imag, axis=1), turned.imag.min(axis=1)
    cost = height + 4 * np.minimum(*lopsided) + 0.5 * lopsided[1] + 0.2 * top
    best = turned[np.argmin(cost.round(2))]
    return np.asarray(-best.conj() if best[0].real > 0 else best)  # the first node on the left
