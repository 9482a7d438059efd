"""A schedule as text."""

from collections.abc import Iterator, Sequence

from invariantc.compiler.kernels import Kernel, Load, Matmul
from invariantc.compiler.schedule import Add, Compute, Loop, Ref, Schedule, Step, Zeros

_Row = tuple[str, str, str, str]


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


def describe(schedule: Schedule) -> str:
    """The steps, what they share, the flops and the peak memory."""
    rows = [("step", "kernel", "shape", "flops"), *_rows(schedule, schedule.steps, [], 1.0)]
    widths = [max(len(row[column]) for row in rows if row[1]) for column in range(4)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    results = ", ".join(_name(schedule, ref.value) for ref, _ in schedule.results)
    shared = "; ".join(
        f"{_name(schedule, value)} stands for {count} sub-contractions"
        for value, count in schedule.reuses
    )
    return "\n".join(
        [
            *lines,
            "",
            f"result: {results}",
            f"shared: {shared or 'nothing'}",
            f"flops: {schedule.flops:.3g}",
            f"peak memory: {format_bytes(schedule.peak_bytes)} beside the input",
        ]
    )


def _name(schedule: Schedule, value: int) -> str:
    operands = schedule.operands
    return operands[value] if value < len(operands) else f"%{value - len(operands)}"


def _rows(
    schedule: Schedule, steps: Sequence[Step], loops: list[str], trips: float
) -> Iterator[_Row]:
    def show(ref: Ref) -> str:
        return _name(schedule, ref.value) + (f"[{','.join(ref.labels)}]" if ref.labels else "")

    def shape(ref: Ref) -> str:
        return "×".join(map(str, ref.view.shape)) or "scalar"

    indent = "  " * len(loops)
    for step in steps:
        match step:
            case Compute(target, kernel, operands):
                text = f"{indent}{show(target)} = {' * '.join(map(show, operands))}"
                yield text, _kernel_name(kernel), shape(target), f"{trips * kernel.flops:.3g}"
            case Zeros(target):
                yield f"{indent}{_name(schedule, target.value)} = 0", "zeros", shape(target), "0"
            case Add(target, source, coefficient, mirrors):
                parts = [f"{coefficient:g}"] * (coefficient != 1 or not source)
                parts += ["(1 or 2)"] * len(mirrors) + ([show(source)] if source else [])
                text = f"{indent}{show(target)} += {' * '.join(parts)}"
                yield text, "add", shape(target), f"{trips * target.size:.3g}"
            case Loop(label, size, block, mirror, body):
                text = f"{indent}for {label} in blocks of {block.width} out of {size}"
                if mirror is not None:
                    text += f", {label} >= {loops[mirror]} by symmetry"
                yield f"{text}:", "", "", ""
                yield from _rows(schedule, body, [*loops, label], trips * step.trips(whole=False))


def _kernel_name(kernel: Kernel) -> str:
    if not isinstance(kernel, Matmul):
        return "load" if isinstance(kernel, Load) else "einsum"
    free = [side.groups[-1 if side.flipped else -2] for side in (kernel.left, kernel.right)]
    name = "dot" if not any(free) else "symmetric matmul" if kernel.symmetric else "matmul"
    return name + " of a copy" * (kernel.left.copy or kernel.right.copy)
