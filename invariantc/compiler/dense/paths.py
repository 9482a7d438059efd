"""Choosing a contraction tree: cotengra proposes paths, and their cost after sharing decides.

cotengra treats the operands as unrelated, so its best tree seldom has common subexpressions. Its
paths are therefore also followed with an added rule: whenever two nodes are contracted, so is every
other pair that gives the same value, and the search restarts from there. For few factors, the cost
of cotengra's tree instead bounds a dynamic program over all connected subsets.
"""

from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from functools import cache, reduce
from itertools import combinations

from invariantc.compiler.cost import machine
from invariantc.compiler.dense.subsets import best_tree
from invariantc.compiler.dense.tree_cost import Work, new_work
from invariantc.compiler.ir.network import Network, Node, involved
from invariantc.graph.canonical import components

_OPTIMAL_UP_TO = 12  # factors; the time of cotengra's optimal search grows exponentially with them
_SUBSET_SEARCH_UP_TO = 10  # factors; lower, since this search also canonicalises each subset
_GREEDY_SEEDS = 3  # more random restarts may find a better tree, but each costs planning time
_GREEDY_REPEATS = 8  # cotengra's trials per restart, with the same trade-off
_WORTH_SEARCHING = 3e-5  # seconds of work per label, below which the subset search does not pay
_WORTH_CHOOSING_AGAIN = 0.01  # the fraction of all the work from which a term is planned twice

_Path = Sequence[Sequence[int]]
_PathFinder = Callable[..., _Path]


def choose_trees(
    networks: Sequence[Network], load: bool, formed: Container[str] = ()
) -> tuple[dict[Network, Node], float]:
    """A tree for each term, and the rough time of all on one core.

    Terms are planned in turn. Each costly one is then planned again, to share with the later ones.
    """
    trees: dict[Network, Node] = {}
    works: dict[Network, Work] = {}
    users: Counter[Hashable] = Counter()

    def choose(network: Network) -> None:
        users.subtract(works.get(network, {}).keys())
        for key in works.get(network, {}):
            if not users[key]:
                del users[key]
        trees[network] = choose_tree(network, users, load, formed)
        works[network] = new_work(network, trees[network], ())
        users.update(works[network].keys())

    def total() -> float:
        return sum({key: each for work in works.values() for key, each in work.items()}.values())

    for network in networks:
        choose(network)
    worth = max(_WORTH_CHOOSING_AGAIN * total(), machine.WORTH_LOOPS)
    for network in networks[:-1]:
        if sum(each for key, each in works[network].items() if users[key] == 1) > worth:
            choose(network)
    return trees, total()


def choose_tree(
    network: Network, known: Container[Hashable], load: bool, formed: Container[str] = ()
) -> Node:
    """The cheapest tree found for a term, given the keys of values that other terms compute.

    The groups of ``formed`` operands are contracted before anything else.
    """
    leaves = [network.leaf(position, load) for position in range(len(network.term.factors))]
    for operand, members in network.groups:
        if operand in formed:
            own = [leaf for leaf in leaves if leaf.members <= members]
            leaves = _replace(leaves, _group_tree(network, own))
    parts = [
        _connected_tree(network, [leaves[member] for member in members], known)
        for members in components([leaf.legs for leaf in leaves])
    ]
    return reduce(network.join, sorted(parts, key=lambda part: network.size(part.legs)))


def _group_tree(network: Network, leaves: Sequence[Node]) -> Node:
    """The tree that materialises a moment tensor: diagonals first, then balanced halves."""
    alike: dict[tuple[str, ...], list[Node]] = {}
    for leaf in leaves:
        alike.setdefault(leaf.legs, []).append(leaf)

    def halved(nodes: Sequence[Node]) -> Node:
        if len(nodes) == 1:
            return nodes[0]
        middle = (len(nodes) + 1) // 2
        return network.join(halved(nodes[:middle]), halved(nodes[middle:]))

    return halved(sorted(map(halved, alike.values()), key=lambda node: len(node.legs)))


def _connected_tree(network: Network, leaves: list[Node], known: Container[Hashable]) -> Node:
    if len(leaves) <= 2:
        return reduce(network.join, leaves)

    def cost(tree: Node) -> float:
        return sum(new_work(network, tree, known).values())

    searches = [_cotengra(network, None)]
    trees = [_tree_from_paths(network, leaves, searches[0], share=False)]
    bound = cost(trees[0])
    if len(leaves) <= _SUBSET_SEARCH_UP_TO and bound > _WORTH_SEARCHING * len(network.sizes):
        return best_tree(network, leaves, known, bound) or trees[0]
    if len(leaves) > _OPTIMAL_UP_TO:
        searches += [_cotengra(network, seed) for seed in range(_GREEDY_SEEDS)]
    trees += [_tree_from_paths(network, leaves, search, share=True) for search in searches]
    return min(trees, key=cost)


def _cotengra(network: Network, seed: int | None) -> _PathFinder:
    """The optimal search where that is quick, unless a seed asks for the greedy one.

    Both run in this process, leave the global random state alone and repeat exactly.
    """

    @cache
    def search(*nodes: Node) -> _Path:
        if len(nodes) == 2:
            return [(0, 1)]
        # Only now, since a small job may never get here.
        from cotengra.pathfinders.path_basic import OptimalOptimizer, RandomGreedyOptimizer

        if seed is None and len(nodes) <= _OPTIMAL_UP_TO:
            optimizer = OptimalOptimizer(accel=False)
        else:
            repeats = _GREEDY_REPEATS * (4 if seed is None else 1)
            optimizer = RandomGreedyOptimizer(
                repeats, seed=0 if seed is None else seed + 1, accel=False, parallel=False
            )
        output = [label for label in involved(nodes) if label in network.term.out]
        path: _Path = optimizer.ssa_path([node.legs for node in nodes], output, network.sizes)
        return path

    return search


def _tree_from_paths(network: Network, nodes: list[Node], search: _PathFinder, share: bool) -> Node:
    while len(nodes) > 1:
        numbered = list(nodes)
        for step in search(*nodes):
            joined = reduce(network.join, [numbered[position] for position in step])
            numbered.append(joined)
            if len(step) > 1:
                before = _replace(nodes, joined)
                nodes = _join_copies(network, before, joined) if share else before
                if len(nodes) < len(before):
                    break
    return nodes[0]


def _replace(nodes: list[Node], joined: Node) -> list[Node]:
    return [node for node in nodes if not node.members <= joined.members] + [joined]


def _neighbours(network: Network, nodes: Sequence[Node]) -> Iterator[Node]:
    for left, right in combinations(nodes, 2):
        if not set(left.legs).isdisjoint(right.legs):
            yield network.join(left, right)


def _join_copies(network: Network, nodes: list[Node], model: Node) -> list[Node]:
    """Join the other pairs of ``nodes`` that give the same value as ``model``."""
    used = set(model.members)
    for pair in _neighbours(network, [node for node in nodes if node is not model]):
        if (
            len(pair.members) == len(model.members)
            and len(pair.legs) == len(model.legs)
            and used.isdisjoint(pair.members)
            and network.identify(pair).key == network.identify(model).key
        ):
            used |= pair.members
            nodes = _replace(nodes, pair)
    return nodes
