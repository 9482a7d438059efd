"""Entries of heavy-tailed noise that are large enough to pass for components."""

from math import sqrt

import numpy as np

from invariantc.models.programs import Programs
from invariantc.models.solvers.multilinear import fibre_energies
from invariantc.models.validation import energy_of
from invariantc.runtime.arrays import Floats

_TOWERING = 1.5
_FAR_OUT = 6  # times the root mean square


def without_spires(tensor: Floats, programs: Programs) -> Floats:
    """A copy in which no entry towers over the rest of every fibre through it, in norm.

    Deleting diagonals protects a start from such entries, but least squares would walk from there
    to them. A signal that is spread out in any one mode has none.

    Examples
    --------
    >>> without_spires(np.array([[100.0, 2.0], [1.0, 2.0]]), Programs())
    array([[3., 2.],
           [1., 2.]])
    """
    sums = [fibre_energies(tensor.ndim, mode) for mode in range(tensor.ndim)]
    # Two outliers in one fibre must not vouch for each other.
    far_out = _FAR_OUT * sqrt(energy_of(tensor) / tensor.size)
    usual, caps = tensor.clip(-far_out, far_out), np.zeros(tensor.shape)
    for mode, energies in enumerate(programs.evaluate("energy of each fibre", sums, T=usual)):
        np.maximum(caps, np.expand_dims(energies, mode), out=caps)
    caps -= np.square(usual, out=usual)
    caps = _TOWERING * np.sqrt(caps.clip(0, out=caps), out=caps)
    return np.clip(tensor, -caps, caps, out=caps)
