"""Fleets in one process. Those on Dask are in test_cluster.py."""

import copy
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import WEATHER, read_arrow, scores, sensor_log
from runs_helpers import KEYS, fleet_logs, played, write_csv

from streamlwr import BayesianLWR
from streamlwr.adapters import Fleet, replay
from streamlwr.adapters.replaying import rounds, shelf
from streamlwr.adapters.replaying.models import footprint, model_to_bytes


@pytest.fixture
def logs(tmp_path, monkeypatch):
    return fleet_logs(tmp_path, monkeypatch, 1000)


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


@pytest.mark.parametrize("room", [0, 1_000_000])
def test_a_fleet_may_be_larger_than_its_memory(logs, monkeypatch, room):
    expected = played(logs, "roomy")
    monkeypatch.setattr(shelf, "OPEN_BYTES", room)
    monkeypatch.setattr(rounds, "SLICE_ROWS", 50)
    assert played(logs, "cramped") == expected


def test_models_that_fit_are_packed_only_to_be_saved_and_only_once(logs, monkeypatch, tmp_path):
    pack, packed = shelf.model_to_bytes, []
    monkeypatch.setattr(shelf, "model_to_bytes", lambda m: packed.append(m) or pack(m))
    monkeypatch.setattr(shelf, "model_from_bytes", None)
    fleet = replay(logs[:2], target="y", key="station").fleet
    replay(logs[2], fleet, "y", key="station")
    assert sum(model.n_learned for model in fleet.values()) > 2900 and not packed
    for name in ("one", "two"):
        fleet.save(tmp_path / name)
    assert len(packed) == len(KEYS)


def test_a_fleet_that_outgrows_its_memory_unpacks_only_what_did_not_fit(monkeypatch):
    keys, template = [*"abcdefghij"], BayesianLWR(bandwidth=1)
    table = sensor_log(600).append_column("k", [keys * 60])
    fleet = replay(table[:200], template, "y", key="k").fleet
    monkeypatch.setattr(shelf, "OPEN_BYTES", len(keys) * footprint(fleet["a"], 20))
    unpack, unpacked = shelf.model_from_bytes, []
    monkeypatch.setattr(shelf, "model_from_bytes", lambda *a: unpacked.append(1) or unpack(*a))
    replay(table[200:400], fleet, "y", key="k")
    assert not unpacked
    replay(table[400:], fleet, "y", key="k")
    assert len(unpacked) == 2  # Once for its turn, and once since a run looks at the first model


def test_a_model_that_is_looked_up_is_a_copy_and_one_that_is_stored_replaces_it(tmp_path):
    fleet = replay(sensor_log(50, keys=["p"]), BayesianLWR(bandwidth=1), "y", key="station").fleet
    model = fleet["p"]
    model.learn_one({"a": 0.0}, 0.0)
    assert fleet["p"].n_learned == 50
    model.save(tmp_path / "p")
    fleet.store("p", (tmp_path / "p").read_bytes())
    assert fleet["p"].n_learned == copy.deepcopy(fleet)["p"].n_learned == 51


def test_one_busy_key_takes_no_more_memory_than_even_keys():
    def peak(keys):
        table = sensor_log(len(keys)).append_column("k", [keys])
        tracemalloc.start()
        replay(table, BayesianLWR(bandwidth=1, max_points=100), "y", key="k", learn=False)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    rows = np.arange(150_000)
    with pytest.warns(UserWarning, match="no trained model"):
        assert peak(np.where(rows < 20, rows, 0)) < 1.3 * peak(rows % 20)


def test_a_callers_fleet_keeps_the_rounds_before_a_failure(logs):
    def crash(rows, share):
        raise KeyboardInterrupt

    fleet = Fleet(BayesianLWR(bandwidth=1))
    with pytest.raises(KeyboardInterrupt):
        replay(logs, fleet, "y", key="station", progress=crash)
    assert sum(model.n_learned for model in fleet.values()) == 1000


def test_a_saved_fleet_goes_on_the_next_day(logs, tmp_path):
    options, saved = ["--target", "y", "--key", "station"], tmp_path / "fleet.arrow"
    scores("replay", *logs, *options, "--out", tmp_path / "whole.arrow")
    scores("replay", *logs[:2], *options, "--save", saved)
    assert scores("predict", logs[2], *options, "--model", saved)["rmse"] < 0.15
    scores("replay", logs[2], *options, "--model", saved, "--out", tmp_path / "next.arrow")
    assert read_arrow(tmp_path / "next.arrow") == read_arrow(tmp_path / "whole.arrow")[2000:]
    fleet = Fleet.load(saved)
    assert set(fleet) == set(KEYS) and fleet[7].predict_one({}) == fleet["7"].predict_one({})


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
        keys = [100 * thread + i for i in range(15)]
        replay(pa.table({"k": keys, "y": keys}), fleet, "y", key="k")
        return [fleet[key].predict_one({}) for key in keys * 3] == keys * 3

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4))) and len(fleet) == 60


def keyed(keys):
    return sensor_log(60).append_column("k", [keys * (60 // len(keys))])


def test_a_whole_number_is_one_key_with_or_without_its_point(tmp_path):
    replay(keyed([1, 2])[:30], target="y", key="k", save=(saved := tmp_path / "fleet"))
    later = write_csv(tmp_path / "log.csv", keyed(["1.0", "2.0", "2", "01", "1.10", None])[30:])
    fleet = replay(later, saved).fleet
    assert list(fleet) == ["1", "2", "01", "1.10", None]
    assert fleet["2.0"].n_learned == fleet[2].n_learned > 15

    lab = keyed(["1.0", "2.0"]).select(["time", "k", "y"])
    labels = write_csv(tmp_path / "lab.csv", lab)
    summary = replay(keyed([1, 2]).drop_columns("y"), target="y", key="k", labels=labels)
    assert summary.learned + summary.distrusted == 60


def test_a_fleet_keeps_the_spelling_of_its_keys():
    fleet = Fleet(BayesianLWR())
    for key in ("1.0", "2", "2.0"):
        fleet.store(key, model_to_bytes(BayesianLWR()))
    replay(keyed(["1", "1.0", "2", "2.0", "2.0", "2.0"]), fleet, "y", key="k")
    seen = {key: model.n_learned + model.n_distrusted for key, model in fleet.items()}
    assert seen == {"1.0": 20, "2": 10, "2.0": 30}
    assert list(replay(keyed([1.0]), fleet, "y", key="k").fleet) == ["1.0", "2", "2.0"]


@pytest.mark.parametrize("saved", ["1", "1.0", "1,0"])
def test_a_lookup_finds_the_model_that_a_log_does(saved):
    fleet = Fleet(BayesianLWR())
    fleet.store(saved, model_to_bytes(BayesianLWR()))
    replay(keyed([1]), fleet, "y", key="k")
    assert list(fleet) == [saved]
    assert all(key in fleet and fleet[key].n_learned > 50 for key in (1, 1.0, "1", "1.0", "1,0"))
    assert not any(key in fleet for key in ("01", "1.00", 10, None))
