"""How kernels are compiled and cached."""

import contextlib
import gc
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, codegen, compiler
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Records = Any  # A structured array, or one record of it; kernels read fields as attributes.
Kernel = TypeVar("Kernel", bound=Callable[..., Any])


class _InnerLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Left as plain IR. Numba would optimise and assemble it again at each level of callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        # Numba's next step stores a pointer in the machine code, of which there is none.
        self._codegen = SimpleNamespace(set_env=lambda name, env: None)
        return 0


class _EntryLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Owns its callees, so its rounding cannot depend on what else was compiled or cached."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and "streamlwr" in function.name:
                function.linkage = "internal"
        super()._optimize_final_module()


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        if self.state.flags.no_cpython_wrapper:
            return super().compile_extra(function)
        logging.getLogger("streamlwr").info("Compiling, once per install: up to half a minute.")
        with contextlib.ExitStack() as stack:
            if gc.isenabled():  # Collecting would take a tenth of the time, and free little.
                stack.callback(gc.enable)
                gc.disable()
            return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        state = self.state
        library = _InnerLibrary if state.flags.no_cpython_wrapper else _EntryLibrary
        state.library = library(state.targetctx.codegen(), "streamlwr")
        state.library.enable_object_caching()
        return super().define_pipelines()


# Reference counting on tuples of arrays costs more than the maths, so it is off unless a kernel
# allocates.
_SHARED = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": _Compiler,
    "_nrt": False,
}


def _inner(function: Any, **options: Any) -> Any:
    dispatcher = numba.njit(**_SHARED | options, no_cpython_wrapper=True)(function)
    # Numba would compile a copy for each integer constant and width that a caller passes.
    for_call = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, keywords: for_call(
        [numba.int64 if isinstance(k, numba.types.Integer) else k for k in kinds], keywords
    )
    return dispatcher


def kernel(function: Kernel) -> Kernel:
    """Compile a function that only other kernels call."""
    return cast(Kernel, _inner(function, fastmath=False))


def vector_kernel(function: Kernel) -> Kernel:
    """A kernel whose sums may be reordered, so that they vectorise. NaN keeps its meaning."""
    return cast(Kernel, _inner(function, fastmath={"reassoc", "contract", "nsz"}))


def allocating_kernel(function: Kernel) -> Kernel:
    """A kernel that makes arrays for its own use."""
    return cast(Kernel, _inner(function, fastmath=False, _nrt=True))


def entry_point(function: Kernel) -> Kernel:
    """Compile, on first use, a function that Python calls, and keep the result on disk."""
    dispatcher = numba.njit(**_SHARED, nogil=True)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        cache = caching.FunctionCache(function)
        name = f"{cache._impl.filename_base}-{_SOURCES}"
        cache._cache_file = caching.IndexDataCacheFile(cache.cache_path, name, _SOURCES)
        dispatcher._cache = cache
    return cast(Kernel, dispatcher)


def _fingerprint_sources() -> str:
    """Numba watches only an entry point's own file, and would keep running an old callee."""
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        digest.update(source if b"kernel\n" in source or b"@entry_point" in source else b"")
    return digest.hexdigest()[:12]


_SOURCES = _fingerprint_sources()
