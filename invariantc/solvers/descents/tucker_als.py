"""The Tucker decomposition by alternating least squares, for what HOOI cannot do.

That is nonnegative blocks, and missing entries, which each sweep fills with the last fit (EM).
"""

from collections.abc import Collection

import numpy as np
from scipy.linalg import qr

from invariantc.arrays import FIT_ROUNDING, SUM_ROUNDING, Floats, TensorLike
from invariantc.arrays.views import block_product
from invariantc.solvers.als import CANCELLED_LOSS, ModeConstraints
from invariantc.solvers.alternating import Alternation, alternate
from invariantc.solvers.descents.low_rank import TuckerForm
from invariantc.solvers.outer_products import unit_columns

LIFT = 0.05  # of a typical entry, the least in a start, so that none begins at zero
_PROJECTED_STEPS = 20  # of accelerated projected gradients in a sweep; each costs about a call


def _best_core(old: Floats, grams: list[Floats], products: Floats, nonnegative: bool) -> Floats:
    if not nonnegative:
        return block_product(
            products, {k: np.asarray(np.linalg.pinv(g)) for k, g in enumerate(grams)}
        )
    # For nonnegative factors, the normal matrix is at most the diagonal of its row sums.
    by_mode = dict(enumerate(grams))
    steps = 1 / np.maximum(block_product(np.ones_like(old), by_mode), SUM_ROUNDING)
    core = ahead = old
    for step in range(_PROJECTED_STEPS):
        new = np.maximum(ahead + steps * (products - block_product(ahead, by_mode)), 0)
        core, ahead = new, new + step / (step + 3) * (new - core)
    return core


def tucker_als(
    tensor: TensorLike,
    start: TuckerForm,
    nonnegative: Collection[int] = (),
    observed: TensorLike | None = None,
    max_iter: int = 500,
    tol: float = 1e-6,
) -> Alternation:
    """The factors, with unit columns, and then the core. It is nonnegative if all of them are."""
    order, context, modes = tensor.ndim, start.context, ModeConstraints(nonnegative)
    energy = context.energy(tensor)

    def sweep(blocks: list[Floats]) -> tuple[list[Floats], float]:
        point = filling = start.with_blocks(blocks)
        known = tensor if observed is None else filling.residual(tensor, observed)

        def products(block: int) -> Floats:
            own = point.gradient(known, block)
            return own if observed is None else own + point.gradient(filling, block)

        for mode in range(order):
            normal, core = point.metric(mode), point.blocks[-1]
            factor = modes.update(mode, normal, products(mode), point.blocks[mode])
            lengths = np.maximum(np.linalg.norm(factor, axis=0), SUM_ROUNDING)
            point = point.with_block(mode, factor / lengths)
            point = point.with_block(order, block_product(core, {mode: np.diag(lengths)}))
        last, grams = products(order), [factor.T @ factor for factor in point.factors]
        core = _best_core(point.blocks[-1], grams, last, len(nonnegative) == order)
        point = point.with_block(order, core)
        loss = energy - float(np.vdot(2 * last - block_product(core, dict(enumerate(grams))), core))
        if observed is not None or loss < CANCELLED_LOSS * energy:
            loss = point.squared_error(tensor, observed)
        return point.blocks, loss

    # Nonnegative blocks have many exact fits, to which they come ever more slowly.
    floor = (FIT_ROUNDING if nonnegative else SUM_ROUNDING**2) * energy
    return alternate(sweep, start.blocks, max_iter, tol, floor, accelerate=True)


def nonnegative_start(fit: TuckerForm, nonnegative: Collection[int]) -> TuckerForm:
    """Near a fit with orthonormal factors.

    If each true column has a slice where the others vanish, those slices are the corners of the
    cone of all rows, and a pivoted QR finds them (the successive projection algorithm).
    """
    *factors, core = fit.blocks
    for mode in nonnegative:
        basis = factors[mode]
        sums = np.maximum(np.abs(basis[:, :1]), LIFT * np.abs(basis[:, 0]).max())
        corners = qr((basis / sums).T, mode="r", pivoting=True)[1][: basis.shape[1]]
        columns = np.maximum(basis @ np.linalg.pinv(basis[corners]), 0)
        factors[mode] = unit_columns(columns + LIFT * columns.mean(axis=0))
        core = block_product(core, {mode: np.linalg.pinv(factors[mode]) @ basis})
    if len(nonnegative) == len(factors):
        core = np.maximum(core, LIFT * np.abs(core).mean())
    return fit.with_blocks([*factors, core])
