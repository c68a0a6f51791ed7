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
from typing import Any, Generic, NamedTuple, TypeVar, cast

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
    def _places(self) -> tuple[Any, int]:
        return _places_of(self._example(), "", 0)

    def pin(self, value: Nest, before: Pinned | None = None) -> Pinned:
        """What `value` shares with a nest that was pinned `before` is not looked at again."""
        places, size = self._places
        words = before.descriptors.copy() if before else np.zeros(size, np.intp)
        _write(words, places, value, before.value if before else None)
        return Pinned(words, value)


class _Place(NamedTuple):
    path: str
    kind: tuple[np.dtype, int]
    words: slice  # Of its descriptor, after the two owners


def _places_of(nest: Any, path: str, start: int) -> tuple[Any, int]:
    """A `_Place` for each array, in lists nested alike; and where the last one ends."""
    if isinstance(nest, np.ndarray):
        stop = start + 5 + 2 * nest.ndim
        return _Place(path, (nest.dtype, nest.ndim), slice(start + 2, stop)), stop
    places = []
    for name, part in zip(getattr(nest, "_fields", range(len(nest))), nest):
        place, start = _places_of(part, f"{path}.{name}", start)
        places.append(place)
    return places, start


def _write(words: Ints, places: list[Any], nest: Any, old_nest: Any) -> None:
    for place, part, old in zip(places, nest, old_nest or [None] * len(nest), strict=True):
        if part is old:
            continue
        if isinstance(place, list):
            _write(words, place, part, old)
        elif (part.dtype, part.ndim) == place.kind and part.flags.carray:
            words[place.words] = (
                part.size,
                part.itemsize,
                part.ctypes.data,
                *part.shape,
                *part.strides,
            )
        else:
            raise TypeError(
                f"{place.path} is not a writable, contiguous array of kind {place.kind}"
            )


def copied(nest: Nest) -> Nest:
    """As `copy.deepcopy` for arrays in nested tuples, in a fraction of its time."""
    parts: Any = nest
    if isinstance(parts, np.ndarray):
        return cast(Nest, parts.copy())
    return cast(Nest, tuple.__new__(type(parts), map(copied, parts)))


def arrays(nest: Any, path: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Every array in nested tuples, with its dotted path."""
    if isinstance(nest, np.ndarray):
        yield path, nest
    else:
        for name, part in zip(getattr(nest, "_fields", range(len(nest))), nest):
            yield from arrays(part, f"{path}.{name}")


def copy_into(new: Any, old: Any) -> None:
    """Copy each array of a nest into the corner of its like in another, which is no smaller."""
    for (_, into), (_, array) in zip(arrays(new), arrays(old), strict=True):
        into[tuple(map(slice, array.shape))] = array


def as_records(part: Nest) -> Nest:
    """A view of a flat named tuple, on which compiled functions run as plain Python."""
    named: Any = part
    return cast(Nest, named._make(a.view(np.recarray) if a.dtype.names else a for a in named))
