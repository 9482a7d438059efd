"""The speed of all that users call, each beside its fastest peer in the same run.

Run ``python -m tests.benchmarks.headline`` from the top of the checkout, with nothing else running.
Name modules of this folder to run only those. Real data are read from ``INVARIANTC_DATA``.
"""

import sys
from importlib import import_module

from tests.benchmarks.timing import header, row, spread

MODULES = "contractions", "decompositions", "detection", "mixtures", "other_models", "shell"


def main(names):
    if not set(names) <= set(MODULES):
        sys.exit(f"The modules are {', '.join(MODULES)}.")
    modules = [import_module(f"{__package__}.{name}") for name in names or MODULES]
    header("Work", "Target", "Measured")
    for section in (section for module in modules for section in getattr(module, "SECTIONS", ())):
        for cells in section():
            row(*cells)
    races = [race for module in modules for race in getattr(module, "races", tuple)()]
    if races:
        ratios = [ratio for _, ratio, _ in races]
        row(f"{len(races)} fits of a given rank", "2×, least 0.9×", spread(ratios))
        header("Fit", "The fastest peer's time over ours", "Accuracy")
        for name, ratio, accuracy in races:
            row(name, f"{ratio:.2f}×", accuracy)


if __name__ == "__main__":
    main(sys.argv[1:])
