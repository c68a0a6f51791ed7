"""Handing nested tuples of arrays to a kernel without converting them on every call.

Numba takes about 30 µs to check and convert the model's hundred arrays, more than the kernel
needs for a row. Pinning does that once: it writes out their descriptors as compiled code lays
them out, and the kernel reads them back in place.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numba
import numpy as np
from numba.extending import intrinsic

from .jit import Ints

Nest = TypeVar("Nest")


class Pinned(NamedTuple):
    descriptors: Ints
    value: Any  # Keeps the arrays alive


class Layout(Generic[Nest]):
    """Of all nests like `example()`. Kernels call `unpin` on a `Pinned`'s descriptors."""

    def __init__(self, example: Callable[[], Nest]) -> None:
        self._example = example

        def unpin(typing_context: Any, descriptors: Any) -> Any:
            def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                data = context.make_array(descriptors)(context, builder, arguments[0]).data
                nest = context.get_value_type(signature.return_type)
                return builder.load(builder.bitcast(data, nest.as_pointer()))

            return numba.typeof(example())(descriptors), load

        self.unpin: Callable[[Ints], Nest] = intrinsic(unpin)

    @cached_property
    def _kinds(self) -> list[tuple[np.dtype, int]]:
        return [(array.dtype, array.ndim) for _, array in arrays(self._example())]

    def pin(self, value: Nest) -> Pinned:
        words: list[int] = []
        for (path, array), kind in zip(arrays(value), self._kinds, strict=True):
            if (array.dtype, array.ndim) != kind or not array.flags.carray:
                raise TypeError(f"{path} is not a writable, contiguous array of kind {kind}")
            # The first two are the owners, which a kernel without reference counts never reads.
            words += 0, 0, array.size, array.itemsize, array.ctypes.data
            words += *array.shape, *array.strides
        return Pinned(np.array(words, np.intp), value)


def arrays(nest: Any, path: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Every array in nested tuples, with its dotted path."""
    if isinstance(nest, np.ndarray):
        yield path, nest
    else:
        for name, part in zip(getattr(nest, "_fields", range(len(nest))), nest):
            yield from arrays(part, f"{path}.{name}")
