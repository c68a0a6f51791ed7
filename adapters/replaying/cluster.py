"""Where a fleet's tasks run: in this process, or on Dask."""

import contextlib
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing import resource_tracker
from typing import Any

from streamlwr.extras import require

logger = logging.getLogger("streamlwr")


class Executor:
    """Runs each task as it is submitted."""

    tasks = 32  # To a round
    window = 1  # Tasks out at a time

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def result(self, task: Any) -> Any:
        return task


class DaskExecutor(Executor):
    """Inputs travel inside their tasks and are not scattered, so Dask can redo any lost work."""

    def __init__(self, client: Any) -> None:
        threads = max(sum(client.nthreads().values()), 1)
        self.client, self.tasks, self.window = client, max(32, 8 * threads), 2 * threads + 1

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.client.submit(function, *arguments, pure=False)

    def result(self, task: Any) -> Any:
        return task.result()


@contextlib.contextmanager
def open_executor(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    if workers is None and scheduler is None:
        yield Executor()
        return
    dask, distributed = require("dask", "dask"), require("distributed", "dask")
    with contextlib.ExitStack() as stack:
        quiet = {"distributed.admin.large-graph-warning-threshold": "4GB"}
        stack.enter_context(dask.config.set(quiet))
        with _deaf_children():
            address = scheduler or stack.enter_context(local_cluster(workers or 1))
        yield DaskExecutor(stack.enter_context(distributed.Client(address, set_as_default=False)))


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
