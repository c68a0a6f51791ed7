"""Fleets on Dask. Every cluster here listens on loopback only."""

import ipaddress
import os
import signal
import subprocess
import sys
import time

import dask
import distributed
import psutil
import pyarrow as pa
import pytest
from helpers import COMMAND, command, read_arrow, scores, sensor_log, write_arrow
from runs_helpers import fleet_logs, played, whole

from streamlwr.adapters import Fleet, replay
from streamlwr.adapters.replaying import checkpoint, cluster, cluster_runner


@pytest.fixture(scope="module")
def dask_cluster():
    with cluster.local_cluster(2) as started:
        yield started


@pytest.fixture
def client(dask_cluster):
    with distributed.Client(dask_cluster, set_as_default=False) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture
def address(client):
    return client.scheduler.address


@pytest.fixture
def logs(tmp_path, monkeypatch):
    return fleet_logs(tmp_path, monkeypatch, 150)


@pytest.fixture
def submitted(monkeypatch):
    """The function and the last argument of each task."""
    submit, tasks = cluster.Cluster.submit, []

    def noted(self, function, *arguments):
        tasks.append((function.__name__, arguments[-1]))
        return submit(self, function, *arguments)

    monkeypatch.setattr(cluster.Cluster, "submit", noted)
    return tasks


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(cluster, "WATCH_SECONDS", 0.1)
    with dask.config.set({cluster.PATIENCE: "1s"}):
        yield


def in_this_process(workers):
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(
        n_workers=workers, processes=False, protocol="tcp", host="127.0.0.1", **loopback
    )


def failure(logs, address):
    result = command("replay", *logs, "--target", "y", "--key", "station", "--scheduler", address)
    assert result.exit_code == 1 and result.stderr.count("Error:") == 1, result.exception
    return result.stderr.splitlines()[-1]


def test_models_stay_on_the_workers_until_the_end(logs, address, submitted):
    assert played(logs, "there", scheduler=address) == played(logs, "here")
    assert [name for name, _ in submitted] == ["play", "outcome"] * 40 + ["pack"] * 10
    assert not any(orders.packed for name, orders in submitted if name == "play")


def test_the_command_fetches_models_only_to_save_them(logs, address, submitted, tmp_path):
    flags = logs[0], "--target", "y", "--key", "station", "--scheduler", address
    summary = scores("replay", *flags)
    assert {name for name, _ in submitted} == {"play", "outcome"}
    scores("replay", *flags, "--save", tmp_path / "fleet")
    saved = Fleet.load(tmp_path / "fleet")
    assert sum(model.n_learned for model in saved.values()) == summary["learned"] > 0


def test_workers_of_its_own_give_the_same(logs):
    assert played(logs, "there", workers=1) == played(logs, "here")


def test_long_chains_are_begun_anew(logs, address, submitted, monkeypatch):
    monkeypatch.setattr(cluster_runner, "CHAIN_BYTES", 0)
    assert played(logs, "there", scheduler=address) == played(logs, "here")
    assert sum(len(orders.packed) for name, orders in submitted if name == "play") == 30


def test_a_checkpoint_from_a_cluster_goes_on_without_one(logs, address, tmp_path, monkeypatch):
    def crash(rows, share):
        if rows > 150:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    with pytest.raises(KeyboardInterrupt):
        played(logs, "broken", scheduler=address, checkpoint=tmp_path / "c", progress=crash)
    assert played(logs, "broken", checkpoint=tmp_path / "c") == played(logs, "here")


def test_a_job_of_several_targets_goes_on_live_on_a_cluster(address, tmp_path):
    table, saved = sensor_log(90, keys=["p", "q"]), tmp_path / "model"
    flags = ["--target", "y,b", "--key", "station", "--delay", "9h"]
    expected, _ = whole(tmp_path, table, *flags)
    log = write_arrow(tmp_path / "log", table[:60])
    assert scores("replay", log, *flags, "--scheduler", address, "--save", saved)["pending"]
    rest = pa.RecordBatchReader.from_batches(table.schema, table[60:].to_batches(10))
    replay(rest, saved, scheduler=address, out=tmp_path / "out.arrow")
    assert read_arrow(tmp_path / "out.arrow") == expected[60:]


def test_a_bad_row_is_located_from_a_worker(address):
    table = pa.table({"k": [1, 2, 1], "a": [1.0, 2.0, float("inf")], "y": [1, 2, 3]})
    with pytest.raises(ValueError, match="row 3: feature 'a' is infinite"):
        replay(table, target="y", key="k", scheduler=address)


def test_a_worker_without_streamlwr_is_named(logs, client, address):
    def hide():
        sys.hidden, sys.modules["streamlwr"] = sys.modules.get("streamlwr"), None

    def restore():
        del sys.modules["streamlwr"]
        sys.modules.update({"streamlwr": sys.hidden} if sys.hidden else {})

    worker = min(client.nthreads())
    client.run(hide, workers=[worker])
    try:
        assert f"worker at {worker} has no streamlwr. Install" in failure(logs, address)
    finally:
        client.run(restore, workers=[worker])


def test_another_version_is_refused(logs, address, monkeypatch):
    ours = cluster._version_here()
    monkeypatch.setattr(cluster, "_version_here", lambda: "0.0.1")
    message = failure(logs, address)
    assert f"scheduler at {address} has another version of streamlwr, {ours}" in message
    with pytest.raises(OSError, match="worker has another version"):
        cluster._run_as(ours, print)


def test_a_cluster_without_workers_and_then_without_a_scheduler(logs, impatient):
    with in_this_process(0) as empty:
        address = empty.scheduler_address
        assert f"{address} has had no workers for 1 s" in failure(logs, address)
    assert f"no Dask scheduler answers at {address}" in failure(logs, address)


def test_a_live_feed_that_loses_its_scheduler_keeps_its_model(tmp_path, impatient):
    table, saved = sensor_log(40, keys=["p", "q"]), tmp_path / "model"
    feed = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(20))
    with in_this_process(1) as doomed, pytest.raises(OSError, match="lost the connection to"):
        options = {"scheduler": doomed.scheduler_address, "progress": lambda *_: doomed.close()}
        replay(feed, target="y", key="station", save=saved, **options)
    assert scores("inspect", saved)["learned"] == 20


def test_a_worker_killed_midway_loses_nothing(logs, client, address):
    killed = []

    def kill(rows, share):
        if rows == 300:
            held = client.has_what()
            worker = max(held, key=lambda one: len(held[one]))
            os.kill(client.run(os.getpid)[worker], signal.SIGKILL)
            killed.extend(held[worker])

    assert played(logs, "hit", scheduler=address, progress=kill) == played(logs, "here")
    assert any(task.startswith("play") for task in killed)


def test_workers_that_keep_dying_end_the_run(logs, dask_cluster, address, monkeypatch):
    monkeypatch.setattr(dask_cluster.scheduler, "allowed_failures", 0)
    monkeypatch.setattr(cluster, "FEWEST_PARTITIONS", 1)
    monkeypatch.setattr(cluster, "PARTITIONS_PER_THREAD", 0)
    monkeypatch.setattr(cluster_runner, "play", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    assert "died" in (message := failure(logs, address)) and "memory" in message


def test_ctrl_c_while_workers_start_stops_them_all(logs):
    arguments = [COMMAND, "replay", *logs, "--target", "y", "--key", "station", "--workers", "2"]
    with psutil.Popen(
        arguments, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while len(family := process.children()) < 3:  # A resource tracker, then the workers
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        messages = process.stderr.read()
    assert process.returncode == 130 and "Traceback" not in messages
    assert not any(child.is_running() for child in family[1:])


def test_a_local_cluster_listens_on_loopback_only(dask_cluster):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
    assert len(listening) > 3 and all(ipaddress.ip_address(ip).is_loopback for ip in listening)
