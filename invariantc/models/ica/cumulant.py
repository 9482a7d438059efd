"""The fourth cumulant of white data, whose eigenvectors are the sources."""

import numpy as np

from invariantc.arrays import Floats
from invariantc.graph.dsl import Tensor, delta, indices
from invariantc.graph.expression import contract
from invariantc.runtime.context import Context
from invariantc.runtime.moments import MomentTensor
from invariantc.solvers.implicit import ImplicitTensor

_SLICES = 3  # each costs a pass over the samples, and lowers the chance of tied eigenvalues

i, j, k, m, r = indices("i j k m r")
_U, _S = Tensor(2, name="U"), Tensor(2, name="S")
_GAUSSIAN_MOMENT = delta(i, j) * delta(k, m) + delta(i, k) * delta(j, m) + delta(i, m) * delta(j, k)
_FOURTH = Tensor(4, name="M")[i, j, k, m] - _GAUSSIAN_MOMENT
_SLICE = contract(_FOURTH * _S[k, m], out=(i, j))
_MTTKRP = contract(_FOURTH * _U[j, r] * _U[k, r] * _U[m, r], out=(i, r))


def cumulant_of(white: Floats, context: Context) -> ImplicitTensor:
    """The cumulant of samples with mean zero and covariance one, to be applied to a full basis.

    Examples
    --------
    >>> signs = np.array([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])
    >>> cumulant_of(signs, Context()).values([np.eye(2)] * 4)
    array([-2., -2.])
    """
    moment, size = MomentTensor(white, 4), white.shape[1]
    title = "iteration on the cumulant of order 4"
    program = context.compile(title, _MTTKRP, {"M": moment.spec, "U": (size, size)})
    memo = program.memo(varying=["U"])
    memo.hold({"M": moment})
    return ImplicitTensor.from_symmetric(lambda U: memo.run([0], {"U": U})[0], size, 4)


def sliced_basis(white: Floats, cumulant: ImplicitTensor, context: Context) -> Floats:
    """The eigenvectors of the best of a few random slices: a start for all components at once.

    Every slice has the components as its eigenvectors, but noise mixes those whose eigenvalues
    happen to be close. The best basis is the one in which most of the cumulant is on the diagonal.
    """
    moment, size = MomentTensor(white, 4), white.shape[1]
    program = context.compile("random slice", _SLICE, {"M": moment.spec, "S": (size, size)})
    bases = [
        np.linalg.eigh(program(M=moment, S=context.random.standard_normal((size, size))))[1]
        for _ in range(_SLICES)
    ]
    return max(bases, key=lambda basis: float(np.square(cumulant.values([basis] * 4)).sum()))
