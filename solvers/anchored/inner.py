"""The decorator for kernels that only other kernels call."""

from typing import cast

import numba

from pessopt.solvers.jit import Function


def inner_kernel(function: Function) -> Function:
    """A `vector_kernel` that allocates nothing and that Python never calls.

    It needs no wrappers and no reference counts, which otherwise take most of the time to compile
    and to call a function of many arrays.
    """
    compile_ = numba.njit(
        error_model="numpy",
        fastmath={"reassoc", "contract", "nsz", "arcp"},
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
    )
    return cast(Function, compile_(function))
