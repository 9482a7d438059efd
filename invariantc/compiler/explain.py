"""A schedule as text."""

from collections.abc import Iterator, Mapping, Sequence

from opt_einsum import get_symbol

from invariantc.compiler.cost import machine
from invariantc.compiler.ir.kernels import Copy, Kernel, Matmul
from invariantc.compiler.ir.schedule import (
    Add,
    Compute,
    Loop,
    Ref,
    Schedule,
    Step,
    Zeros,
    flattened,
    made,
    step_flops,
)
from invariantc.compiler.ir.sparse_kernels import BlockedGather, Merge, SparseKernel
from invariantc.compiler.ir.spec import Entries, TensorSpec
from invariantc.compiler.streaming.plan import StreamingPlan, entries_read
from invariantc.graph.expression import format_terms
from invariantc.summaries.summary import Summary
from invariantc.summaries.tables import Table

_FIRST_LOOP = 34  # the symbol I

_Row = tuple[str, str, str, str]
_TITLES = "step", "kernel", "shape", "flops"


def format_bytes(count: float) -> str:
    """A size in decimal units.

    Examples
    --------
    >>> format_bytes(12_800_000_000)
    '12.8 GB'
    """
    for unit in "B", "kB", "MB", "GB":
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


def format_seconds(seconds: float) -> str:
    """A duration, to two significant digits.

    Examples
    --------
    >>> format_seconds(0.0123), format_seconds(5000)
    ('12 ms', '1.4 h')
    """
    for unit, length in ("days", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3):
        if seconds >= length or unit == "ms":
            break
    return f"{float(f'{seconds / length:.2g}'):g} {unit}"


def describe_input(name: str, spec: TensorSpec, schedule: Schedule) -> str:
    """An operand, and how the schedule reads it."""
    text = f"input: {name} of shape {spec.shape}"
    if isinstance(spec.storage, Entries):
        text += f", held as {spec.storage.count} entries"
    elif spec.storage:
        way = "formed" if name in schedule.formed else "not formed"
        return f"{text}, held as {spec.storage.count} samples: {way}"
    return text + "".join(f", symmetric in modes {group}" for group in spec.symmetric)


def describe_streamed(name: str, plan: StreamingPlan) -> str:
    """An operand of a streaming plan, and how it is read."""
    text = describe_input(name, plan.specs[name], plan.rest)
    if layout := plan.layouts.get(name):
        text += (
            f", {'on the cluster' if layout.workers else 'streamed'} in chunks of {layout.chunk}"
        )
        text += ", with its modes reversed as they are stored" * layout.is_reversed
    return text


def describe(schedule: Schedule, threads: int) -> str:
    """The steps, what they share and what they cost."""
    costs = (f"{title}: {text}" for title, text in _costs(schedule, threads).items())
    return "\n".join([*_table(schedule)[0], "", *costs])


def schedule_summary(headline: str, schedule: Schedule, threads: int) -> Summary:
    """The same, with the steps as a table."""
    steps, kernels, shapes, flops = (
        list(zip(*_rows(schedule.steps, _names(schedule), {}))) or [()] * 4
    )
    counts = [float(text or "nan") for text in flops]
    table = Table("steps", zip(_TITLES, [steps, kernels, shapes, counts]), most=None)
    return Summary.of(headline, _costs(schedule, threads), [table])


def _costs(schedule: Schedule, threads: int) -> dict[str, str]:
    names = _names(schedule)
    shared = "; ".join(
        f"{names[value]} stands for {count} sub-contractions" for value, count in schedule.reuses
    )
    memory = f"{format_bytes(schedule.peak_bytes(threads))} beside the input"
    return {
        "result": ", ".join(names[ref.value] for ref, _ in schedule.results),
        "shared": shared or "nothing",
        "flops": f"{schedule.flops:.3g}",
        "time": f"about {format_seconds(schedule.seconds)} on {machine.CORES} cores",
        "peak memory": memory + f", on {threads} threads" * (threads > 1),
    }


def describe_streaming_plan(plan: StreamingPlan, peak_bytes: int) -> str:
    """The sweeps, the steps of a typical task of each, the final steps, and the costs."""
    lines = []
    for number, sweep in enumerate(plan.sweeps, start=1):
        loops = [
            f"{k} in blocks of {width} out of {size}" for k, (size, width) in sweep.loops.items()
        ]
        tasks = f"{sweep.task_count} task{'s' * (sweep.task_count > 1)}"
        lines.append(f"sweep {number}: {tasks}{', for ' * bool(loops)}{' and '.join(loops)}")
        lines += [
            f"  {subexpression.name} = {format_terms([subexpression.term])}"
            for subexpression in sweep.subexpressions
        ]
        tiles = [f"{k} {'×'.join(map(str, s))}" for k, s in sweep.usual_reads if k in plan.layouts]
        read = format_bytes(machine.ENTRY_BYTES * entries_read(sweep, plan.layouts))
        lines.append(f"  each task holds {', '.join(tiles)}; {read} read in all, as float64")
        lines += [*(f"  {line}" for line in _table(sweep.schedules[0])[0]), ""]
    rest, names = _table(plan.rest)
    workers = plan.workers
    cores = f"{workers} workers' threads" if workers else f"{machine.CORES} cores"
    return "\n".join(
        [
            *lines,
            *rest,
            "",
            f"result: {', '.join(names[ref.value] for ref, _ in plan.rest.results)}",
            f"passes: {plan.passes:.3g}",
            f"flops: {plan.flops:.3g}",
            f"time: about {format_seconds(plan.seconds)} on {cores}, reading 1 GB/s",
            f"peak memory: {format_bytes(peak_bytes)}" + " in a task" * bool(workers),
        ]
    )


def _names(schedule: Schedule) -> dict[int, str]:
    values = enumerate(made(flattened(schedule.steps)))
    return dict(enumerate(schedule.operands)) | {value: f"%{k}" for k, value in values}


def _table(schedule: Schedule) -> tuple[list[str], dict[int, str]]:
    """A line for each step, and the names that the values have there."""
    names = _names(schedule)
    rows = [_TITLES, *_rows(schedule.steps, names, {})]
    widths = [max(len(row[column]) for row in rows if row[1]) for column in range(4)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows], names


def _rows(steps: Sequence[Step], names: Mapping[int, str], loops: dict[int, str]) -> Iterator[_Row]:
    def show(ref: Ref) -> str:
        blocks = ref.blocks or [None] * len(ref.labels)
        axes = [f"{k}:{loops[block.loop]}" if block else k for k, block in zip(ref.labels, blocks)]
        return (
            names[ref.value]
            + ".conj()" * ref.is_conjugate
            + (f"[{','.join(axes)}]" if axes else "")
        )

    def shape(ref: Ref) -> str:
        entries = [f"{ref.entries} entries"] * bool(ref.keys)
        return "×".join(map(str, [*entries, *ref.extents[ref.keys :]])) or "scalar"

    indent = "  " * len(loops)
    for step in steps:
        flops = f"{step_flops(step):.3g}"
        match step:
            case Compute(target, kernel, operands):
                parts = list(map(show, operands))
                if isinstance(kernel, Merge):
                    weighted = zip(kernel.coefficients, parts)
                    parts = [" + ".join(f"{c:g} * " * (c != 1) + part for c, part in weighted)]
                text = f"{indent}{show(target)} = {' * '.join(parts)}"
                yield text, _kernel_name(kernel), shape(target), flops
            case Zeros(target):
                yield f"{indent}{names[target.value]} = 0", "zeros", shape(target), flops
            case Add(target, source, coefficient):
                parts = [f"{coefficient:g}"] * (coefficient != 1 or not source)
                parts += [show(source)] if source else []
                yield f"{indent}{show(target)} += {' * '.join(parts)}", "add", shape(target), flops
            case Loop(size, block, body, sharing):
                name = get_symbol(_FIRST_LOOP + len(loops))
                text = f"{indent}for {name} in blocks of {block.width} out of {size}"
                text += "" if block.after is None else f", past {loops[block.after]} by symmetry"
                yield text + ", in parallel" * bool(sharing) + ":", "", "", ""
                yield from _rows(body, names, {**loops, block.loop: name})


def _kernel_name(kernel: Kernel) -> str:
    if isinstance(kernel, BlockedGather):
        return f"blocks of {kernel.chunks * kernel.width} entries"
    if isinstance(kernel, SparseKernel):
        return kernel.title
    if not isinstance(kernel, Matmul):
        return "float32 " * kernel.single + ("copy" if isinstance(kernel, Copy) else "einsum")
    is_dot = not kernel.left[-2] and not kernel.right[-2]
    name = "dot" if is_dot else "symmetric matmul" if kernel.symmetric else "matmul"
    return "float32 " * kernel.single + name + " in panels" * bool(kernel.panel)
