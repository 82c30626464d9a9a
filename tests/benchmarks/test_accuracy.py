"""The accuracy benchmark is only worth its figures if no side sees the test rows and its ratios are what they say."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import records
from benchmarks.accuracy import cache, peers
from benchmarks.accuracy.__main__ import main
from benchmarks.accuracy.methods import ratios
from benchmarks.accuracy.scoring import method_errors, peer_errors, rmse
from benchmarks.accuracy.tasks import REAL, with_gaps, with_spikes


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "cache")


@pytest.fixture
def delayed_plant():
    """The target follows one input five ticks late."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(600, 2))
    return records.Record("y", ("a", "b"), inputs, np.roll(inputs[:, 0], 5) + rng.normal(0, 0.1, 600), 400)


def command(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["accuracy", *arguments])
    main()


@pytest.mark.parametrize(("errors_of", "name"), [(peer_errors, "lagged ridge"), (method_errors, "linear")])
def test_no_estimate_depends_on_a_test_target_or_a_later_input(delayed_plant, errors_of, name):
    tampered = replace(delayed_plant, inputs=delayed_plant.inputs.copy(), target=delayed_plant.target.copy())
    tampered.target[400:] += 100
    tampered.inputs[500:] *= 5

    before, after = errors_of(delayed_plant, name), errors_of(tampered, name)

    assert len(before) == 200 and rmse(before) < 0.15
    np.testing.assert_allclose(after[:100] + 100, before[:100], rtol=0, atol=1e-9)


def test_a_slow_peer_is_tuned_to_the_lags_it_needs_and_plain_ridge_is_not(delayed_plant):
    assert cache.peer_estimate("SVR", delayed_plant)[1].startswith("lags to 9")
    assert rmse(peer_errors(delayed_plant, "ridge")) > 0.8


def test_a_peer_is_tuned_once_per_record(delayed_plant, monkeypatch):
    first = peer_errors(delayed_plant, "ridge")
    monkeypatch.setattr(peers, "estimate", lambda *_: pytest.fail("tuned again"))

    assert np.array_equal(peer_errors(delayed_plant, "ridge"), first)


def test_auto_is_held_against_each_tasks_best_peer_and_the_mean_leaves_out_simulated_tasks():
    scores = {peer: [9.0, 9.0, 9.0] for peer in peers.PEERS} | {"SVR": [2.0, 9.0, 1.0], "PLS": [9.0, 1.0, 9.0]}

    found = ratios(["mill", "sru-y1", "simulated-kiln"], scores | {"auto": [1.0, 8.0, 7.0]})

    assert found["auto / best peer"] == pytest.approx([0.5, 8, 7, 2])
    assert "auto / best peer" not in ratios(["mill"], {"auto": [1.0], "ridge": [2.0]})


def test_spikes_hit_one_input_of_a_few_rows_and_gaps_keep_the_split(delayed_plant):
    spikes = (with_spikes(delayed_plant).inputs - delayed_plant.inputs) / delayed_plant.inputs[:400].std(axis=0)
    numbered = with_gaps(replace(delayed_plant, target=np.arange(600.0)))

    assert 5 <= np.count_nonzero(spikes) == np.count_nonzero(spikes.any(axis=1)) <= 20
    assert ((np.abs(spikes[spikes != 0]) >= 3) & (np.abs(spikes[spikes != 0]) <= 6)).all()
    assert np.array_equal(with_spikes(delayed_plant, first_row=400).inputs[:400], delayed_plant.inputs[:400])
    assert len(numbered.target) < 500
    assert numbered.target[numbered.training_rows - 1] < 400 <= numbered.target[numbered.training_rows]


def test_no_real_task_has_a_target_among_its_inputs(plant_data):
    loaded = [load() for load in REAL.values()]

    assert [record.training_rows for record in loaded] == [1197, 7056, 7056, 10920, 5006, 5339]
    assert not {tag for record in loaded for tag in record.input_tags} & {record.target_tag for record in loaded}


def test_the_command_prints_the_chosen_rows_as_a_table(monkeypatch, capsys):
    command(monkeypatch, "--task", "simulated-kiln", "--method", "training mean", "--method", "linear")

    header, _, mean, linear = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[-4:])
    assert header == ["Method", "simulated-kiln"]
    assert linear[0] == "linear" and float(linear[1]) < float(mean[1])


def test_without_the_real_records_the_command_says_where_it_looks(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("EDGE_AGENT_DATA", str(tmp_path))

    with pytest.raises(SystemExit, match="2"):
        command(monkeypatch, "--task", "mill")

    assert "EDGE_AGENT_DATA" in capsys.readouterr().err
