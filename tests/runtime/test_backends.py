import numpy as np
import pytest

import invariantc as ic
from invariantc.compiler.ir import kernels, sparse_kernels
from invariantc.runtime.backends.interpreter import execute, run
from invariantc.runtime.backends.numpy_kernels import NUMPY

SCHEDULE = ic.compile(ic.melon(), (2, 3, 4))._plan.schedule()


def test_a_step_that_the_interpreter_does_not_know_is_an_error():
    with pytest.raises(NotImplementedError, match="no step object"):
        execute([object()], {})


def test_so_is_a_kernel_that_the_back_end_lacks():
    with pytest.raises(NotImplementedError, match="the NumPy back end has no kernel"):
        run(SCHEDULE, [np.ones((2, 3, 4))], backend=NUMPY._replace(kernels={}))


def test_numpy_has_every_kernel_of_the_compiler():
    dense = {kernels.Copy, kernels.Einsum, kernels.Matmul}
    assert set(NUMPY.kernels) == {*dense, *sparse_kernels.SparseKernel.__subclasses__()}
