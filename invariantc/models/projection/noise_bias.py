"""How far correlated or uneven noise turns multiway principal components from the signal's."""

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy.special import chdtri

from invariantc.arrays import Floats, energy_of
from invariantc.arrays.views import block_product
from invariantc.solvers.multilinear import unfolded
from invariantc.solvers.outer_products import column_products

_FALSE_TURN = 1e-3  # how often white noise is taken to turn a vector
_LEAST_SIGNAL = 0.25  # of a component's variance; below it, first order would overstate the turn


def noise_bias(centred: Floats, factors: Sequence[Floats], variances: Floats) -> list[Floats]:
    """To first order, each vector less the signal's own. Zero if chance explains it.

    Noise with a covariance Σ in a mode adds Σu to the equation of that mode's vector u. Σ shows in
    the part of the samples that is outside the components in all the other modes.
    """
    rank, biases = factors[0].shape[1], [np.zeros_like(factor) for factor in factors]
    if len(factors) < 2 or min(map(len, factors)) <= rank:
        return biases
    gains, levels = [], []
    for mode, factor in enumerate(factors):
        block = centred
        for axis, other in enumerate(factors, 1):
            if axis != mode + 1:
                block = block - block_product(block_product(block, {axis: other.T}), {axis: other})
        rows, outside = unfolded(block, mode + 1), len(factor) - rank
        fibres = (len(centred) - 1) * prod(len(each) - rank for each in factors) // outside
        image = rows @ (rows.T @ factor)
        along = np.maximum(column_products(image, factor), np.finfo(float).tiny)
        rest = max(energy_of(rows) - along.sum(), np.finfo(float).tiny) / outside
        turn = (image - factor @ (factor.T @ image)) / along
        is_real = column_products(turn, turn) * along * fibres > rest * chdtri(outside, _FALSE_TURN)
        biases[mode] = turn * is_real
        gains.append(along / rest)
        levels.append(rest / fibres)
    noise = np.minimum(np.mean(levels) * np.prod(gains, axis=0), (1 - _LEAST_SIGNAL) * variances)
    return [bias * noise / (variances - noise) for bias in biases]
