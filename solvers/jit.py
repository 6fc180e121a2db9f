"""The decorator for numba kernels, and the notice that they are compiling."""

import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from pessopt import clock
from pessopt.progress import logger

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, release the GIL, and keep IEEE arithmetic."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. Infinities stay safe."""
    flags = {"reassoc", "contract", "nsz", "arcp"}
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=flags)
    return cast(Function, compile_(function))


class _CompileWatch(event.Listener):  # type: ignore[misc]
    depth = 0
    started = 0.0
    announced = False

    def on_start(self, _: object) -> None:
        if not self.announced:
            self.announced = True
            logger.info("compiling the solver kernels; later runs reuse them")
        if self.depth == 0:
            self.started = time.perf_counter()
        self.depth += 1

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if self.depth == 0:
            clock.discount(time.perf_counter() - self.started)


event.register("numba:compile", _CompileWatch())
