"""A Dask cluster, and what to say when it fails."""

import contextlib
import functools
import importlib
import logging
import signal
import sys
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from importlib.metadata import version
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from streamlwr.extras import require

logger = logging.getLogger("streamlwr")
PARTITIONS_PER_THREAD = 8  # So that threads which finish early can take over some work
FEWEST_PARTITIONS = 32  # Workers may join later.
WATCH_SECONDS = 1.0  # Between looks at the workers, while a task is waited for
PATIENCE = "distributed.comm.timeouts.connect"  # Dask's setting, which is 30 s by default
QUIET = {
    "distributed.admin.large-graph-warning-threshold": "4GB",
    # Watching themselves costs this process and the local workers 2-3% of a core each.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


class ClusterError(OSError):
    """The cluster cannot go on with the run."""


class Cluster:
    """Runs tasks on workers that have this streamlwr. Its failures are `ClusterError`s."""

    def __init__(self, client: Any, patience: float) -> None:
        self._client, self._patience, self._version = client, patience, _version_here() or ""
        self._name = f"the Dask scheduler at {client.scheduler.address}"
        self._checked: set[str] = set()  # Workers, by address
        self._empty_since: float | None = None
        with self._explained():
            self._check(self._name, client.run_on_scheduler(_version_finder()))
            threads = self._watch()
        self.partitions = max(FEWEST_PARTITIONS, PARTITIONS_PER_THREAD * threads)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._explained():
            key = f"{function.__name__}-{uuid.uuid4().hex}"  # Dask times tasks by their names.
            return self._client.submit(_run_as, self._version, function, *arguments, key=key)

    def result(self, task: Any) -> Any:
        with self._explained():
            while True:
                try:
                    error = task.exception(timeout=WATCH_SECONDS)
                except TimeoutError:
                    self._watch()
                    continue
                if error:  # A worker that joined late may be the cause.
                    self._watch()
                with contextlib.suppress(TimeoutError):  # Its worker may have died since.
                    return task.result(timeout=self._patience)

    def _watch(self) -> int:
        """Check any new workers, and count the threads. None at all is borne for a while."""
        if self._client.status != "running":
            raise CancelledError
        threads: dict[str, int] = self._client.nthreads()
        if new := [address for address in threads if address not in self._checked]:
            found = self._client.run(_version_finder(), workers=new, on_error="ignore")
            for address, theirs in found.items():
                self._check(f"the Dask worker at {address}", theirs)
                self._checked.add(address)
        if threads:
            self._empty_since = None
        elif self._empty_since is None:
            self._empty_since = time.monotonic()
        elif time.monotonic() - self._empty_since > self._patience:
            raise ClusterError(
                f"{self._name} has had no workers for {self._patience:g} s. Start some with "
                f"`dask worker {self._client.scheduler.address}`"
            )
        return sum(threads.values())

    def _check(self, who: str, theirs: str | None) -> None:
        if theirs != self._version:
            raise ClusterError(_mismatch(who, theirs, self._version))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            yield
        except KilledWorker as error:
            raise ClusterError(
                f"Dask workers died {error.allowed_failures + 1} times while playing the same "
                f"keys, the last at {error.last_worker.address}. The usual cause is too little "
                "memory: give each worker more, or lower --max-points"
            ) from error
        except ClusterError:
            raise
        except (CancelledError, ClosedClientError, OSError) as error:
            raise ClusterError(f"lost the connection to {self._name}") from error


def _version_finder() -> Callable[[], str | None]:
    """A nested function is sent as its code, so it runs where there is no streamlwr."""

    def find() -> str | None:
        """With a digest of the source, since installs from between releases share a number."""
        try:
            packages = map(importlib.import_module, ("streamlwr", "streamlwr.adapters"))
            files = {file for one in packages for file in Path(one.__path__[0]).rglob("*.py")}
            source = "".join(sorted(file.read_text("utf-8") for file in files))
            return f"{version('streamlwr')} (source {zlib.crc32(source.encode()):08x})"
        except ImportError:
            return None

    return find


def _run_as(wanted: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """A worker may join, and be given a task, before it has been checked."""
    if (own := _version_here()) != wanted:
        raise ClusterError(_mismatch("a Dask worker", own, wanted))
    return function(*arguments)


_version_here = functools.cache(_version_finder())


def _mismatch(who: str, theirs: str | None, ours: str) -> str:
    has = f"has another version of streamlwr, {theirs}" if theirs else "has no streamlwr"
    return f"{who} {has}. Install streamlwr {ours} there, as it is here, and restart it"


@contextlib.contextmanager
def open_cluster(workers: int | None, scheduler: str | None) -> Iterator[Cluster | None]:
    """A new local cluster, or the one at this address. None if neither is asked for."""
    if workers is None and scheduler is None:
        yield None
        return
    dask, distributed = require("dask", "dask"), require("distributed", "dask")
    patience = dask.utils.parse_timedelta(dask.config.get(PATIENCE))
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(QUIET))
        # Dask would tell of each failure at length.
        stack.enter_context(distributed.utils.silence_logging_cmgr(logging.CRITICAL))
        with _deaf_children():
            address: Any = scheduler or stack.enter_context(local_cluster(workers or 1))
        try:
            client = stack.enter_context(distributed.Client(address, set_as_default=False))
        except OSError as error:
            place = scheduler or address.scheduler_address
            raise ClusterError(f"no Dask scheduler answers at {place}") from error
        yield Cluster(client, patience)


@contextlib.contextmanager
def _deaf_children() -> Iterator[None]:
    """A terminal sends Ctrl-C to the workers too. Started here, they inherit a mask against it."""
    if threading.current_thread() is not threading.main_thread() or sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # Its start would lift the mask.
    heard = []
    handler = signal.signal(signal.SIGINT, lambda *_: heard.append(True))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if heard:
        signal.raise_signal(signal.SIGINT)


def local_cluster(workers: int) -> Any:
    """Dask's defaults would serve its dashboards to the whole network."""
    cluster = require("distributed", "dask").LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    )
    logger.info("Started %d Dask workers on this machine.", workers)
    return cluster
