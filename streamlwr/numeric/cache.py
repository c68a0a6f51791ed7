"""Keeping machine code on disk. No fault in the cache may stop a run or change a result.

Numba's own cache watches only an entry point's file, and so keeps running an old callee. It also
fails on a cut file, and passes over a folder that it cannot write in.
"""

import contextlib
import gc
import hashlib
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import user_cache_dir

_PACKAGE = Path(__file__).parents[1]
_COLLECTION_OBJECTS = 500_000
_DIGEST_BYTES = hashlib.sha256().digest_size


class DiskCache(caching.NullCache):  # type: ignore[misc]
    """One file for each entry point and key: a checksum, then what Numba would have cached."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder  # A dispatcher that compiles the function, and is never called

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        payload = _read(name) or self._build(signature, name)
        # Numba's shared engine would bind the code to any callee of the same name that it holds.
        # That copy may sum in another order, and a first run would round unlike later ones.
        alone = context.subtarget(_internal_codegen=type(context.codegen())(name))
        return compiler.CompileResult._rebuild(alone, *pickle.loads(payload))

    def _build(self, signature: Any, name: str) -> bytes:
        logging.getLogger("streamlwr").info("Compiling, once per install: about a minute.")
        _compile(self._builder, signature)
        result = self._builder.overloads[signature]
        payload: bytes = serialize.dumps(result._reduce())
        if not result.library.has_dynamic_globals:  # Which are addresses in this process
            _write(name, payload)
        return payload

    def _file_name(self, signature: Any, codegen: Any) -> str:
        tools = sys.implementation.cache_tag, numba.__version__, np.__version__
        target = codegen.magic_tuple(), numba.config.BOUNDSCHECK, int(numba.config.OPT)
        key = repr((tools, target, str(signature), fingerprint(self._builder)))
        return f"{self._builder.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.nbc"


def _compile(dispatcher: Any, signature: Any) -> None:
    """Compile, without the 40% of the time that CPython's upkeep would take.

    It maps and unmaps a block of its stack whenever calls cross from one to the next, as the
    compiler's do all the time. Asking for a frame of just over a power of two gets one block with
    as much again to spare. It would also search the compiler's many objects for cycles too often.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(_COLLECTION_OBJECTS)
    try:
        dispatcher.compile(signature)
    finally:
        gc.set_threshold(*thresholds)


_compile.__code__ = _compile.__code__.replace(co_stacksize=2**17)


def _read(name: str) -> bytes | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            data = (folder / name).read_bytes()
            if hashlib.sha256(data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
                return data[_DIGEST_BYTES:]
    return None


def _write(name: str, payload: bytes) -> None:
    for folder in _folders():
        draft = folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(folder / name)
            return
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
    logging.getLogger("streamlwr").warning(
        "Compiled code could not be cached. Set NUMBA_CACHE_DIR to a folder that is writable."
    )


def _folders() -> list[Path]:
    """Where to look, in Numba's order: each read-only folder, and the first writable one."""
    chosen = [Path(numba.config.CACHE_DIR, "streamlwr")] if numba.config.CACHE_DIR else []
    folders, found = [], False
    for folder in [*chosen, _PACKAGE / "__pycache__", Path(user_cache_dir("streamlwr", False))]:
        if not found:
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
        writable = os.access(folder, os.W_OK)
        if not (found and writable):
            folders.append(folder)
        found |= writable
    return folders


def fingerprint(function: Any) -> str:
    """A digest of a function's bytecode, and of every function, constant and layout it reaches.

    An object adds to it by having a `cache_key` function.
    """
    return hashlib.sha256("\n".join(_describe(function, set())).encode()).hexdigest()


def _describe(value: Any, seen: set[FunctionType]) -> Iterator[str]:
    value = getattr(value, "py_func", value)
    parts: list[Any] = [value.cache_key()] if hasattr(value, "cache_key") else []
    if isinstance(value, FunctionType):
        yield value.__qualname__
        if value in seen or not parts:  # Not ours to compile, but Numba's
            return
        seen.add(value)
        parts += value.__defaults__, [cell.cell_contents for cell in value.__closure__ or ()]
        parts += _reached(value.__code__, value)
    elif isinstance(value, dict):
        parts += value.items()
    elif isinstance(value, set | frozenset):
        parts += sorted(value, key=repr)
    elif isinstance(value, tuple | list):
        parts += getattr(value, "_fields", None), *value
    elif isinstance(value, np.ndarray):
        parts += value.dtype, value.shape, value.tobytes()
    elif isinstance(value, np.generic | np.dtype | int | float | complex | str | bytes | None):
        yield repr(value)
    else:
        yield getattr(value, "__name__", type(value).__name__)
        parts.append(getattr(value, "_fields", None))
    yield f"({len(parts)})"
    for part in parts:
        yield from _describe(part, seen)


def _reached(code: CodeType, function: FunctionType) -> Iterator[Any]:
    """A function's instructions, and the globals that they may name, in our modules too."""
    yield code.co_code, code.co_names, code.co_varnames[: code.co_argcount]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _reached(constant, function)
        else:
            yield None if constant is function.__doc__ else constant
    for name in code.co_names:
        yield (value := function.__globals__.get(name))
        if isinstance(value, ModuleType) and value.__name__.startswith(_PACKAGE.name):
            yield [vars(value).get(attribute) for attribute in code.co_names]
