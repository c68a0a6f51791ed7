"""Handing nested tuples of arrays to compiled code without converting them on every call.

Numba takes about 30 µs to check and convert the model's hundred arrays, more than a row
takes to learn. Pinning does that once: it writes out their descriptors as compiled code lays
them out. That code then passes a whole tuple around as one address and reads its fields in place,
which also compiles much faster than passing each array's descriptor by value.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numba
import numpy as np
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_getattr_generic, models, register_model

from .jit import Ints

Nest = TypeVar("Nest")


class Pinned(NamedTuple):
    descriptors: Ints
    value: Any  # Keeps the arrays alive


class _Reference(numba.types.Type):  # type: ignore[misc]
    """To compiled code, a pinned named tuple is one address."""

    def __init__(self, nest: Any) -> None:
        self.fields, self.words = {}, 0  # Each field's type and place; the size of them all
        for name, part in zip(getattr(nest, "fields", range(len(nest))), nest):
            kind = part if isinstance(part, numba.types.Array) else _Reference(part)
            self.fields[name] = kind, self.words
            self.words += kind.words if isinstance(kind, _Reference) else 5 + 2 * kind.ndim
        # Numba hashes the name at every turn and puts it in every symbol, so it must be short.
        spelled = [(name, kind.name) for name, (kind, _) in self.fields.items()]
        digest = hashlib.sha256(repr(spelled).encode()).hexdigest()[:16]
        super().__init__(f"{getattr(nest, 'instance_class', tuple).__name__}_{digest}")


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, cgutils.intp_t.as_pointer())


@templates.infer_getattr
class _ReferenceFields(templates.AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return kind.fields[name][0] if name in kind.fields else None


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, kind: _Reference, address: Any, name: str) -> Any:
    field, start = kind.fields[name]
    if isinstance(field, _Reference):
        return builder.gep(address, [cgutils.intp_t(start)])
    shape = context.get_value_type(field)

    def word(offset: int, as_type: Any) -> Any:
        place = builder.gep(address, [cgutils.intp_t(start + offset)])
        value = builder.load(place, typ=as_type)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # Lets loops hoist it
        return value

    array = shape(None)  # The first two members are its owners, and stay null.
    for member in (2, 3, 4):
        array = builder.insert_value(array, word(member, shape.elements[member]), member)
    for axis in range(2 * field.ndim):  # Its shape, then its strides
        place = [5 + axis // field.ndim, axis % field.ndim]
        array = builder.insert_value(array, word(5 + axis, cgutils.intp_t), place)
    return array


class Layout(Generic[Nest]):
    """Of all nests like `example()`. Compiled code calls `unpin` on `Pinned.descriptors`."""

    def __init__(self, example: Callable[[], Nest]) -> None:
        self._example = example

        def unpin(typing_context: Any, descriptors: Any) -> Any:
            def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                return context.make_array(descriptors)(context, builder, arguments[0]).data

            return _Reference(numba.typeof(example()))(descriptors), address

        self.unpin: Callable[[Ints], Nest] = intrinsic(unpin)
        vars(self.unpin)["cache_key"] = lambda: (
            [(path, array.dtype, array.ndim) for path, array in arrays(example())],
            Path(__file__).read_text("utf-8"),
        )

    @cached_property
    def _kinds(self) -> list[tuple[np.dtype, int]]:
        return [(array.dtype, array.ndim) for _, array in arrays(self._example())]

    def pin(self, value: Nest) -> Pinned:
        words: list[int] = []
        for (path, array), kind in zip(arrays(value), self._kinds, strict=True):
            if (array.dtype, array.ndim) != kind or not array.flags.carray:
                raise TypeError(f"{path} is not a writable, contiguous array of kind {kind}")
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
