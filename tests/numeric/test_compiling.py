import os
from typing import NamedTuple

import numba
import numpy as np
import pytest

from streamlwr.compile import compile_all
from streamlwr.numeric import cache, jit
from streamlwr.numeric.pinning import Layout

SOURCE = """
from streamlwr.numeric.jit import compiled, entry_point, vectorised
FACTOR = 2
def in_python(): return 1
@compiled
def inner(x):
    "Scales."
    return FACTOR * x
@entry_point
def outer(x): return inner(x) + 1
"""


@pytest.fixture
def run(tmp_path, monkeypatch, caplog):
    """Runs a source as a new process would, and returns its answer and whether it was cached."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path / "install")
    monkeypatch.setattr(cache, "user_cache_dir", lambda *_: tmp_path / "home")
    monkeypatch.setattr(jit, "ENTRY_POINTS", [])

    def run(source=SOURCE):
        exec(source, module := {"__name__": __name__})
        caplog.clear()
        with caplog.at_level("INFO", "streamlwr"):
            return module["outer"](10), "Compiling" not in caplog.text

    return run


@pytest.mark.parametrize("kept", [0, 0.01, 0.9])
def test_an_empty_or_cut_cache_file_is_compiled_again(run, tmp_path, kept):
    assert run() == (21, False)
    [path] = tmp_path.rglob("*.nbc")
    os.truncate(path, int(kept * path.stat().st_size))
    assert [run(), run()] == [(21, False), (21, True)]


def test_a_cache_that_cannot_be_written_does_not_stop_the_run(run, tmp_path, caplog):
    for name in ("install", "home"):  # Root can write anywhere, but not in a file.
        (tmp_path / name).touch()
    assert run() == (21, False)
    assert "could not be cached" in caplog.text


def test_a_full_disk_does_not_stop_the_run(run, tmp_path, monkeypatch):
    def fill(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(cache.Path, "write_bytes", fill)
    assert run() == (21, False)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("chosen", ["", "chosen"])
def test_a_warm_cache_in_a_read_only_install_is_used(run, tmp_path, monkeypatch, chosen):
    run()
    monkeypatch.setattr(numba.config, "CACHE_DIR", chosen and str(tmp_path / chosen))
    monkeypatch.setattr(cache.os, "access", lambda path, mode: "install" not in path.parts)
    assert run() == (21, True)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("FACTOR = 2", "FACTOR = 3", (31, False)),
        ("FACTOR * x", "FACTOR + x", (13, False)),
        ("@compiled", "@vectorised", (21, False)),
        ("return 1", "return 2\n\n# A comment", (21, True)),
        ("Scales.", "Multiplies.", (21, True)),
    ],
)
def test_the_key_follows_what_is_compiled_and_nothing_else(run, old, new, expected):
    run()
    assert run(SOURCE.replace(old, new)) == expected


def test_an_entry_point_shares_no_machine_code(run):
    """Or its rounding would depend on what else the process had compiled."""
    run(), run()
    libraries = [next(iter(entry.overloads.values())).library for entry in jit.ENTRY_POINTS]
    shared = jit.ENTRY_POINTS[0].targetctx.codegen()
    assert len({id(shared), *(id(library.codegen) for library in libraries)}) == 3


def test_an_inner_function_is_compiled_once_and_runs_in_python_too(run):
    @jit.compiled
    def double(n):
        return 2 * n

    @jit.vectorised
    def twice(values):
        return double(values[0]) + double(2)

    outer = jit.entry_point(lambda values: twice(values) + double(len(values)) + double(3))
    assert outer(np.ones(1, np.int32)) == double(7)
    assert len(double.dispatcher.signatures) == 1


def test_the_key_follows_a_pinned_layout():
    def key(*fields):
        layout = Layout(lambda: Inner(np.zeros(1, [(f, "f8") for f in fields]), np.zeros(1)))
        return cache.fingerprint(layout.unpin)

    assert key("a", "b") == key("a", "b") != key("b", "a")


class Inner(NamedTuple):
    records: np.ndarray
    flags: np.ndarray


class Outer(NamedTuple):
    cube: np.ndarray
    inner: Inner
    small: np.ndarray


def test_pinned_arrays_read_as_numba_lays_them_out():
    """Pinning writes Numba's array descriptors by hand, so a change to them must fail here."""
    records = np.array([(1, 2.5), (3, 4.5)], [("n", "i2"), ("x", "f8")])
    cube, small = np.arange(24.0).reshape(2, 3, 4), np.arange(5, dtype="f4")
    nest = Outer(cube, Inner(records, np.array([False, True])), small)
    layout = Layout(lambda: nest)
    unpin = layout.unpin

    def read(it):
        cube, inner = it.cube, it.inner
        described = cube.shape, cube.strides, cube.size, cube.itemsize, it.small.itemsize
        return described, cube[1, 2].sum(), inner.records[1].x, inner.flags[1], it.small[4]

    read = numba.njit(read)
    assert numba.njit(lambda words: read(unpin(words)))(layout.pin(nest).descriptors) == read(nest)
    changed = nest._replace(cube=np.ones((3, 4, 2)))
    again = layout.pin(changed, before=layout.pin(nest))
    assert np.array_equal(again.descriptors, layout.pin(changed).descriptors)
    kind = numba.typeof(cube)
    members = numba.core.datamodel.default_manager[kind]._fields
    assert members == ("meminfo", "parent", "nitems", "itemsize", "data", "shape", "strides")
    with pytest.raises(TypeError, match="contiguous"):
        layout.pin(nest._replace(cube=cube[:, :, ::2]))


def test_one_command_compiles_every_entry_point():
    compile_all()
    ours = [entry for entry in jit.ENTRY_POINTS if entry.__module__.startswith("streamlwr")]
    assert len(ours) > 2
    assert [entry.__name__ for entry in ours if len(entry.signatures) != 1] == []
