"""The decorator for kernels that only other kernels call."""

from typing import cast

import numba

from pessopt.solvers.jit import Function


def inner_kernel(function: Function) -> Function:
    """A `vector_kernel` that Python must never call.

    It has no entry point, which would take as long to compile as its body.
    """
    compile_ = numba.njit(
        error_model="numpy",
        fastmath={"reassoc", "contract", "nsz", "arcp"},
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
    return cast(Function, compile_(function))
