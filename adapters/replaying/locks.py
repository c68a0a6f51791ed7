"""Keeping a second run off a file that this one will replace."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from streamlwr.saving.container import StrPath

if sys.platform == "win32":
    import msvcrt

    def _lock(file: int) -> None:
        msvcrt.locking(file, msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _lock(file: int) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextlib.contextmanager
def locked(*paths: StrPath | None) -> Iterator[None]:
    """The system frees the locks if the run is killed. A missing folder is reported later."""
    targets = {Path(os.path.realpath(path)): path for path in paths if path}
    with contextlib.ExitStack() as stack:
        for target, path in targets.items():
            if target.parent.is_dir() and not (target.exists() and not target.is_file()):
                stack.enter_context(_held(target.with_name(f".{target.name}.lock"), path))
        yield


@contextlib.contextmanager
def _held(lock: Path, path: StrPath) -> Iterator[None]:
    with open(lock, "ab") as file:
        try:
            _lock(file.fileno())
            is_ours = os.path.samestat(os.fstat(file.fileno()), lock.stat())  # And not just removed
        except (BlockingIOError, PermissionError, FileNotFoundError):
            is_ours = False
        if not is_ours:
            raise ValueError(f"another run is saving to {path}: wait for it, or name another file")
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows removes no file that is open.
                lock.unlink()
