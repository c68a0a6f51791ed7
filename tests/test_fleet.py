import copy
import ipaddress
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import distributed
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import COMMAND, WEATHER, read_arrow, scores, sensor_log, write_arrow

from streamlwr import BayesianLWR
from streamlwr.adapters import Fleet, replay
from streamlwr.adapters.replaying import cluster, runners

KEYS = ["../x", "a/b", "", None, "7", *map(str, range(100, 140))]


@pytest.fixture(scope="module")
def dask_cluster():
    with cluster.local_cluster(2) as started:
        yield started


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setattr(runners.FleetRunner, "round_rows", 8000)
    table = sensor_log(24_000, keys=KEYS)
    return [write_arrow(tmp_path / f"{i}.arrow", table[i * 12_000 :][:12_000]) for i in (0, 1)]


def played(logs, name, **options):
    out = logs[0].with_name(f"{name}.arrow")
    summary = replay(logs, BayesianLWR(), "y", key="station", delay=3, out=out, **options)
    return read_arrow(out), summary.rmse, summary.fleet["a/b"].predict_one({"a": 0.5, "b": 0.5})


def test_each_key_gets_what_it_would_alone(logs, tmp_path):
    together, *_ = played(logs, "together")
    table = pa.concat_tables(map(read_arrow, logs))
    assert together["station"] == table["station"]
    for mine in (pc.field("station") == "../x", pc.field("station").is_null()):
        replay(
            table.filter(mine),
            target="y",
            features=["a", "b"],
            delay=3,
            out=tmp_path / "alone.arrow",
        )
        assert together.filter(mine).drop_columns("station") == read_arrow(tmp_path / "alone.arrow")
    assert not (tmp_path.parent / "x").exists()


def test_all_three_paths_agree(logs, dask_cluster):
    here = played(logs, "here")
    assert played(logs, "local", workers=2) == here
    assert played(logs, "existing", scheduler=dask_cluster.scheduler_address) == here


def test_a_worker_killed_midway_loses_nothing(logs, dask_cluster, monkeypatch):
    with distributed.Client(dask_cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]
    result, finished = cluster.DaskExecutor.result, []

    def result_then_kill(self, task):
        finished.append(result(self, task))
        if len(finished) == 40:
            os.kill(victims.pop(), signal.SIGKILL)
        return finished[-1]

    monkeypatch.setattr(cluster.DaskExecutor, "result", result_then_kill)
    assert played(logs, "hit", scheduler=dask_cluster.scheduler_address) == played(logs, "here")
    assert not victims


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


def test_a_saved_fleet_goes_on_the_next_day(logs, tmp_path):
    options, saved = ["--target", "y", "--key", "station"], tmp_path / "fleet.arrow"
    scores("replay", *logs, *options, "--out", tmp_path / "whole.arrow")
    scores("replay", logs[0], *options, "--save", saved)
    assert scores("predict", logs[1], *options, "--model", saved)["rmse"] < 0.13
    scores("replay", logs[1], *options, "--model", saved, "--out", tmp_path / "next.arrow")
    assert read_arrow(tmp_path / "next.arrow") == read_arrow(tmp_path / "whole.arrow")[12_000:]
    fleet = Fleet.load(saved)
    assert set(fleet) == set(KEYS) and fleet[7].predict_one({}) == fleet["7"].predict_one({})


def test_a_bad_row_is_located_from_a_worker(tmp_path, dask_cluster):
    table = pa.table({"k": [1, 2, 1], "a": [1.0, 2.0, float("inf")], "y": [1, 2, 3]})
    with pytest.raises(ValueError, match="row 3: feature 'a' is infinite"):
        replay(table, target="y", key="k", scheduler=dask_cluster.scheduler_address)


def test_the_three_stations():
    summary = scores("replay", WEATHER, "--target", "visib", "--key", "station")
    assert (summary["keys"], summary["rows"]) == (3, 26_115)
    assert summary["rmse"] < summary["baselines"]["last target"]["rmse"]


def test_a_copied_fleet_stands_alone_and_names_keys_that_it_lacks():
    fleet = copy.deepcopy(replay(sensor_log(50, keys=["p"]), target="y", key="station").fleet)
    with pytest.warns(UserWarning, match="no trained model: 'q'"):
        replay(sensor_log(50, keys=["p", "q"]), fleet, key="station", learn=False)
    assert list(fleet) == ["p"] and fleet["p"].predict_one({}) != 0


def test_threads_may_share_a_fleet():
    fleet = Fleet(BayesianLWR())

    def work(thread):
        keys = [100 * thread + i for i in range(60)]
        replay(pa.table({"k": keys, "y": keys}), fleet, "y", key="k")
        return [fleet[key].predict_one({}) for key in keys * 3] == keys * 3

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4))) and len(fleet) == 240
