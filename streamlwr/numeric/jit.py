"""Array types, and the decorators that compile functions. The rules are in docs/architecture.md."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import models, register_model
from numpy.typing import NDArray

from .cache import DiskCache

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Records = Any  # A structured array, or one record of it; compiled code reads fields as attributes.
Function = TypeVar("Function", bound=Callable[..., Any])

ENTRY_POINTS: list[Any] = []

# Reference counting on tuples of arrays costs more than the maths, so it is off unless a function
# allocates. Options that are left out would be inherited from whichever caller came first.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "_nrt": False, "no_cfunc_wrapper": True}
_OPTIONS |= {"no_rewrites": True}  # They fuse array expressions, and there are none.
_REORDERING = {"reassoc", "contract", "nsz"}


class _Callee(numba.types.Dispatcher):  # type: ignore[misc]
    """Numba would compile a copy for each constant and integer width that a caller passes."""

    def get_call_type(self, context: Any, kinds: Any, keywords: Any) -> Any:
        integer, unliteral = numba.types.Integer, numba.types.unliteral
        plain = [
            numba.int64 if isinstance(k, integer) and k.signed else unliteral(k) for k in kinds
        ]
        return super().get_call_type(context, plain, keywords)


register_model(_Callee)(models.OpaqueModel)


def _inner(function: Function, **options: Any) -> Function:
    """Only Numba sees the dispatcher. Having no wrapper, it would crash if Python called it."""
    inner = {"forceinline": False, "no_cpython_wrapper": True}
    dispatcher = numba.njit(**inner | _OPTIONS | options)(function)
    vars(function).update(
        _numba_type_=_Callee(dispatcher),
        dispatcher=dispatcher,
        cache_key=lambda: _OPTIONS | options,
    )
    return function


def compiled(function: Function) -> Function:
    """Let compiled code call a function. Called from Python, it runs as plain Python."""
    return _inner(function)


def vectorised(function: Function) -> Function:
    """As `compiled`, but sums may be reordered so that they vectorise. NaN keeps its meaning."""
    return _inner(function, fastmath=_REORDERING)


def inlined(function: Function) -> Function:
    """As `vectorised`, for a small function in a hot loop, which LLVM would leave as a call."""
    return _inner(function, forceinline=True, fastmath=_REORDERING)


def merged(function: Function) -> Function:
    """As `compiled`, but merged into its caller: for a stage that is called from one place.

    That saves compiling all that it calls once more. Only such a function can return a view.
    """
    vars(function).update(targetoptions={"inline": "always"}, py_func=function)
    return _inner(function, inline="always")


def allocating(function: Function) -> Function:
    """As `compiled`, for a function that makes arrays for its own use."""
    return _inner(function, _nrt=True)


def entry_point(function: Function) -> Function:
    """Compile, on first use, a function that Python calls, and keep the result on disk."""
    vars(function)["cache_key"] = lambda: _OPTIONS
    jit = numba.njit(**_OPTIONS, nogil=True)
    dispatcher = jit(function)
    dispatcher._cache = DiskCache(jit(function))
    ENTRY_POINTS.append(dispatcher)
    return cast(Function, dispatcher)
