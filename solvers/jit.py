"""The decorators for numba kernels, and the notice that they are compiling."""

import re
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import compiler, event

from pessopt import clock
from pessopt.progress import logger

Function = TypeVar("Function", bound=Callable[..., Any])

_REORDER = {"reassoc", "contract", "nsz", "arcp"}  # sums may vectorise; infinities stay safe
_SOLVERS = Path(__file__).parent
_IMPORT = re.compile(r"^from pessopt\.solvers\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


class _ForCallers(compiler.Compiler):  # type: ignore[misc]
    """Stops at LLVM's intermediate code, which each caller optimises and assembles anyway.

    That saves a fifth to a third of a first run. It reaches into numba, so CI runs it on both the
    oldest release that we allow and the newest.
    """

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        library = self.state.library = context.codegen().create_library(function.__qualname__)
        library._optimize_final_module = lambda: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        self.state.flags.no_compile = True
        compiled = super().compile_extra(function)
        key = object().__sizeof__  # numba files a kernel under a built-in function of its own
        context.insert_user_function(key, compiled.fndesc, [library])
        return compiled._replace(entry_point=key)


_NO_ENTRY = {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "fastmath": _REORDER,
    "pipeline_class": _ForCallers,
}


@cache
def _kernel_sources(file: Path) -> frozenset[str]:
    """The text of a file of kernels, and of each such file that it imports, however indirectly."""
    text = file.read_text(encoding="utf-8") if file.is_file() else ""
    if not re.search(r"^from pessopt\.solvers\.jit import", text, re.MULTILINE):
        return frozenset()
    imported = [
        _SOLVERS.joinpath(*module.split("."), name).with_suffix(".py")
        for module, names in _IMPORT.findall(text)
        for name in ("", *re.findall(r"\w+", names))
    ]
    return frozenset([text]).union(*map(_kernel_sources, imported))


@cache
def _edition(file: str) -> int:
    """numba's cache watches only a kernel's own file, and would keep an outdated callee."""
    sources = "".join(sorted(_kernel_sources(Path(file))))
    return zlib.crc32(sources.encode() + Path(__file__).read_bytes())


def _cached(function: Function, **flags: Any) -> Function:
    function.__qualname__ += f"_{_edition(function.__code__.co_filename):08x}"  # names the cache
    compiled = numba.njit(nogil=True, error_model="numpy", **flags)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, release the GIL, and keep IEEE arithmetic."""
    return _cached(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered."""
    return _cached(function, fastmath=_REORDER)


def inlined_kernel(function: Function) -> Function:
    """A kernel that its callers absorb, which spares a reference count on each array."""
    return _cached(function, forceinline=True)


def bare_entry(function: Function) -> Function:
    """A kernel for Python to call that allocates nothing, so its views need no reference counts."""
    return _cached(function, _nrt=False, no_cfunc_wrapper=True)


def inner_kernel(function: Function) -> Function:
    """A `vector_kernel` that Python must never call: an entry point doubles the time to compile."""
    return cast(Function, numba.njit(error_model="numpy", **_NO_ENTRY)(function))


def bare_kernel(function: Function) -> Function:
    """An `inner_kernel` that allocates nothing, and so needs no reference counts."""
    return cast(Function, numba.njit(error_model="numpy", _nrt=False, **_NO_ENTRY)(function))


class _Notice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, _: object) -> None:
        if not self.given:
            self.given = True
            logger.info("compiling the solver kernels; later runs reuse them")

    def on_end(self, _: object) -> None:
        pass


class _Stopwatch(event.Listener):  # type: ignore[misc]
    """Takes the time spent compiling kernels, or loading them, off every clock."""

    def __init__(self) -> None:
        self._starts: list[float] = []

    def on_start(self, _: object) -> None:
        self._starts.append(time.perf_counter())

    def on_end(self, _: object) -> None:
        started = self._starts.pop()
        if not self._starts:
            clock.discount(time.perf_counter() - started)


event.register("numba:compile", _Notice())
event.register("numba:compiler_lock", _Stopwatch())
