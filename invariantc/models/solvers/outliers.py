"""Entries of heavy-tailed noise that are large enough to pass for components."""

import numpy as np

from invariantc.models.programs import Programs
from invariantc.models.solvers.multilinear import fibre_energies
from invariantc.runtime.arrays import Floats

_TOWERING = 1.5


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
    caps = np.zeros(tensor.shape)
    for mode, energies in enumerate(programs.evaluate("energy of each fibre", sums, T=tensor)):
        np.maximum(caps, np.expand_dims(energies, mode), out=caps)
    caps -= tensor * tensor
    caps = _TOWERING * np.sqrt(caps.clip(0, out=caps), out=caps)
    return np.clip(tensor, -caps, caps, out=caps)
