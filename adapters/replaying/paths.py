"""Keeping every output off the inputs, and never losing one that is finished."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from streamlwr.saving.container import StrPath

from ..logs.files import is_named_like_a_log
from ..logs.sources import Log


@contextlib.contextmanager
def naming(path: StrPath, *stand_ins: StrPath) -> Iterator[None]:
    """An error that names no file, as that of a full disk, or only a stand-in, is of this one."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, *map(str, stand_ins)):
            error.filename = os.fspath(path)
        raise


@contextlib.contextmanager
def replacing(path: StrPath, failures: list[str]) -> Iterator[Path]:
    """A new path to write, whose file then replaces `path`.

    If that cannot be, as when a spreadsheet on Windows has it open, the new file stays, and
    `failures` says where.
    """
    target = Path(os.path.realpath(path))
    names = (f"{target.stem}.new{n or ''}{target.suffix}" for n in itertools.count())
    spare = next(p for p in map(target.with_name, names) if not os.path.lexists(p))
    with naming(path, spare):
        yield spare
    try:
        with contextlib.suppress(OSError):  # There may be no earlier file, or no modes.
            shutil.copymode(target, spare)
        os.replace(spare, target)
    except OSError as error:
        failures.append(f"cannot replace {path} ({error.strerror}), so the new one is {spare}")


def same_file(a: StrPath, b: StrPath) -> bool:
    if os.path.exists(a) and os.path.exists(b):
        return os.path.samefile(a, b)
    return os.path.realpath(a) == os.path.realpath(b)


def check_paths(log: Log, inputs: Sequence[StrPath], *wanted: StrPath | None) -> None:
    """`inputs` are the files to be read beside the log."""
    outputs = [path for path in wanted if path]
    for at, path in enumerate(outputs):
        if any(same_file(path, file) for file in (*log.files, *inputs)):
            raise ValueError(f"{path} is one of the logs to be read, so it cannot be written")
        if is_named_like_a_log(Path(path)) and any(
            same_file(Path(path).parent, f) for f in log.folders
        ):
            raise ValueError(f"{path} would be read as a log next time: put it in another folder")
        if any(same_file(path, other) for other in outputs[:at]):
            raise ValueError(f"{path} is named for two different outputs")
        if Path(path).is_dir() or not Path(path).resolve().parent.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder, or its folder does not exist")
        if Path(path).exists() and not Path(path).is_file():
            raise ValueError(f"cannot write {path}: it is not a regular file")
