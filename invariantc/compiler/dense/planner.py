"""The driver of the dense planner.

1. Terms that the operands' symmetry makes equal are added up, and ``storage`` rewrites them to
   read the arrays that are held.
2. ``paths`` turns each term into a tree, preferring values that other terms compute.
3. ``lowering`` turns the trees into a schedule, for a sequence of caps on the size of an
   intermediate. The fastest schedule that fits the memory limit wins.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from math import log10, prod
from typing import NamedTuple

from invariantc.compiler.cost import machine
from invariantc.compiler.dense.greedy import greedy_schedule
from invariantc.compiler.dense.lowering import Output, lower
from invariantc.compiler.dense.paths import choose_trees
from invariantc.compiler.ir.kernels import Policy
from invariantc.compiler.ir.network import Network, Node, involved
from invariantc.compiler.ir.schedule import Compute, Schedule, Stage, estimate_seconds, flattened
from invariantc.compiler.ir.spec import TensorSpec, output_shape
from invariantc.compiler.ir.storage import stored_term
from invariantc.errors import LimitError, MemoryLimitError
from invariantc.graph.expression import Term, collect

# Narrow enough blocks fit in any memory, but would never finish. A plan is refused if it is two
# orders of magnitude slower than the default one, unless it is quick anyway.
WORST_SLOWDOWN = 100
_ALWAYS_ACCEPTABLE = 1.0  # seconds; a run this short is accepted whatever its slowdown

MAX_FLOPS = 1e18  # about half a year on the model's two cores
MAX_FACTORS = 200  # bounds planning time, and the depth of the recursion over a tree
_QUICK_TO_TILE = 16  # factors; a longer term is checked against MAX_FLOPS before the slow tiling

SMALL_INTERMEDIATE = 2**22  # entries (32 MiB); not worth avoiding for its memory alone
_LARGER_CAPS = 2  # caps tried above the default; each costs a whole lowering
_LEAST_SPEEDUP = 1.15  # a smaller gain is within the error of the cost model
_LEAST_ARITHMETIC = 0.5  # on one core, over the time on all; less would not repay rounding
_SERIAL_PENALTY = 1.4  # for a plan that fits on one thread only; below CORES, as BLAS has threads
_SCHEDULE_OVERHEAD = 1.3  # an allowance over a tree's cost, for a good schedule's copies and loops


class Request(NamedTuple):
    """What is to be planned: a list of sums, and the operands' shapes.

    With ``load``, operands may have any real type and layout, and are converted block by block.
    Otherwise they are contiguous float64, and are read in place. The moment tensors in ``formed``
    are materialised before they are contracted with anything else. Planning a request that
    ``is_one_off`` should take no longer than running it. For the rest, see ``Policy``.
    """

    sums: Sequence[Sequence[Term]]
    specs: Mapping[str, TensorSpec]
    load: bool = False
    single: bool = False
    caches_intermediates: bool = False
    formed: frozenset[str] = frozenset()
    device: machine.Device | None = None
    is_complex: bool = False
    is_one_off: bool = False


def plan(request: Request, limit: int) -> Schedule:
    """A schedule that fits in ``limit`` bytes, on one thread at least.

    Raises
    ------
    MemoryLimitError
        With the least limit that works. It is exact, since the caps tried do not depend on it.
    """
    if (greedy := _greedy(request)) and greedy.peak_bytes() <= limit:
        return greedy
    if not request.single or request.device:
        return _plan(request, limit)
    double = _plan(request._replace(single=False), limit)
    is_memory_bound = double.flops * machine.FLOP < _LEAST_ARITHMETIC * double.seconds
    if double.seconds < machine.WORTH_LOOPS or (
        is_memory_bound and not request.caches_intermediates
    ):
        return double
    try:
        single = _plan(request._replace(load=True), limit)
    except MemoryLimitError:
        return double
    loads = [stage.steps for stage in single.stages if _is_load(stage, single)]
    kept = sum(map(estimate_seconds, loads)) * request.caches_intermediates
    return single if (single.seconds - kept) * _LEAST_SPEEDUP < double.seconds else double


def _greedy(request: Request) -> Schedule | None:
    (term, *others), *lists = request.sums
    has_storage = any(spec.storage for spec in request.specs.values())
    if (
        not request.is_one_off
        or others
        or lists
        or has_storage
        or request.load
        or request.is_complex
    ):
        return None
    check_factors(len(term.factors))
    return greedy_schedule(term, request.specs)


def _is_load(stage: Stage, schedule: Schedule) -> bool:
    return len(schedule.sources[stage.value.value]) == 1 and not any(
        isinstance(step, Compute) and step.kernel.flops for step in flattened(stage.steps)
    )


def _plan(request: Request, limit: int) -> Schedule:
    outputs, ideal = plan_outputs(request)
    sizes = {
        network.size(node.legs)
        for output in outputs
        for network, tree in output.terms
        for node in _intermediates(tree)
    }
    formed = _materialised(outputs, request.specs)

    @cache
    def schedule(cap: int, threaded_blas: bool = False) -> Schedule:
        policy = Policy(
            cap,
            threaded_blas,
            request.single,
            request.caches_intermediates,
            request.device,
            request.is_complex,
        )
        return replace(lower(outputs, list(request.specs), policy), formed=formed)

    def seconds(found: Schedule) -> float:
        if request.device:
            return estimate_seconds(found.steps, request.device)
        is_threaded = found.peak_bytes(machine.CORES) <= limit
        return found.seconds * (1 if is_threaded else _SERIAL_PENALTY)

    # A setting must be clearly faster than the earlier ones, which are simpler or smaller.
    held = (spec if name in formed else spec.stored for name, spec in request.specs.items())
    tile = machine.tile_entries(request.device, request.single)
    default_cap = max([SMALL_INTERMEDIATE, tile, *(prod(spec.shape) for spec in held)])
    first = tile if request.load else default_cap
    settings = [(first, True)] * (max(sizes, default=0) <= first and not request.device)
    caps = [
        first,
        default_cap,
        *sorted(size for size in sizes if size > default_cap)[:_LARGER_CAPS],
    ]
    settings += [(cap, False) for cap in dict.fromkeys(caps)]
    best = None
    for cap, threaded_blas in settings:
        if best and (
            best.seconds < machine.WORTH_LOOPS or (cap > default_cap and seconds(best) < ideal)
        ):
            break
        if cap <= default_cap or cap * machine.ENTRY_BYTES <= limit:
            found = schedule(cap, threaded_blas)
            if found.peak_bytes() <= limit and (
                best is None or seconds(found) * _LEAST_SPEEDUP < seconds(best)
            ):
                best = found
    if best:
        return best

    least = min(schedule(*setting).peak_bytes() for setting in settings)
    slowest = slowest_offered(schedule(default_cap, False))
    cap = min(default_cap, schedule(default_cap, False).peak_bytes() // machine.ENTRY_BYTES)
    while cap > 1:
        cap = max(cap // 3, 1)
        found = schedule(cap, False)
        if found.seconds > slowest:
            break
        if found.peak_bytes() <= limit:
            return found
        least = min(least, found.peak_bytes())
    raise MemoryLimitError(limit, least)


def slowest_offered(usual: Schedule) -> float:
    """The most seconds that a schedule may take for the sake of less memory than this one's."""
    return max(_ALWAYS_ACCEPTABLE, WORST_SLOWDOWN * usual.seconds)


def check_factors(factors: int) -> None:
    """Refuse a term that is too long to plan."""
    if factors > MAX_FACTORS:
        raise LimitError(f"a term has {factors} factors, past the limit of {MAX_FACTORS}.")


def check_flops(flops: int) -> None:
    """Refuse work that would never finish."""
    if flops > MAX_FLOPS:
        raise LimitError(
            f"this needs about 1e{log10(flops):.0f} flops, past the limit of {MAX_FLOPS:.0e}."
        )


def plan_outputs(request: Request) -> tuple[list[Output], float]:
    """Choose a tree for every term. Also the time in which a good schedule would run them."""
    specs = request.specs
    shapes = {name: spec.shape for name, spec in specs.items()}
    symmetries = {name: spec.symmetry for name, spec in specs.items()}
    stored = {name: spec.stored for name, spec in specs.items()}
    networks, output_shapes = [], []
    for terms in request.sums:
        check_factors(max(len(stored_term(term, specs)[0].factors) for term in terms))
        output_shapes.append(output_shape(terms, shapes))
        rewritten = (stored_term(term, specs) for term in collect(terms, symmetries).values())
        networks.append(
            [Network(term, stored, groups, request.is_complex) for term, groups in rewritten]
        )

    trees, seconds = choose_trees(
        [n for own in networks for n in own if n.term.factors], request.load, request.formed
    )
    for network, tree in trees.items():
        # A small plan may be explained, if never run.
        if len(network.term.factors) > _QUICK_TO_TILE:
            steps = (involved(node.children) for node in _intermediates(tree))
            check_flops(sum(map(network.size, steps)))
    outputs = [
        Output(shape, [(network, trees.get(network)) for network in own])
        for shape, own in zip(output_shapes, networks)
    ]
    return outputs, _SCHEDULE_OVERHEAD * seconds / machine.CORES


def _materialised(outputs: Sequence[Output], specs: Mapping[str, TensorSpec]) -> frozenset[str]:
    """The moment tensors that some tree materialises, whether or not it was required to."""
    return frozenset(
        operand
        for output in outputs
        for network, tree in output.terms
        if tree
        for operand, members in network.groups
        for node in (tree, *_intermediates(tree))
        if node.members == members and _is_whole(network, node, specs[operand])
    )


def _is_whole(network: Network, node: Node, spec: TensorSpec) -> bool:
    modes = {network.term.factors[member].labels[-1] for member in node.members}
    return len(modes) == len(spec.shape) and modes == set(node.legs)


def _intermediates(tree: Node | None) -> Iterator[Node]:
    for child in tree.children if tree else ():
        if child.children:
            yield child
            yield from _intermediates(child)
