"""Locks that a forked child can use."""

import os
import threading
import weakref

_LOCKS: "weakref.WeakSet[threading.Lock]" = weakref.WeakSet()
_REGISTRY = threading.Lock()
_HELD: "list[threading.Lock]" = []


def new_lock() -> "threading.Lock":
    """A fork waits for it, so the child never gets a model that is halfway through a row."""
    with _REGISTRY:
        _LOCKS.add(lock := threading.Lock())
    return lock


def _take_all() -> None:
    _REGISTRY.acquire()
    _HELD[:] = _LOCKS
    for lock in _HELD:
        lock.acquire()


def _release_all() -> None:
    while _HELD:
        _HELD.pop().release()
    _REGISTRY.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
