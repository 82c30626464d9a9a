"""Retraining on what a real engine recorded of the made-up plant."""

from dataclasses import replace

import numpy as np
import pytest

from edge_agent.core.actions import AddReference, BeginMaintenance, EndMaintenance, ForgetLearning, Refusal
from edge_agent.core.engine import Engine
from edge_agent.core.settings import ReferenceTag, RunningWhen
from edge_agent.durations import MINUTE_NS, SECOND_NS, format_time
from edge_agent.errors import InputError
from edge_agent.historian.table import table_of
from edge_agent.replay.traces import replay
from edge_agent.retraining.candidate import Request, retrain
from edge_agent.storage.audit import append_audit
from edge_agent.storage.recorder.writer import Writer
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.saved import options_of
from edge_agent.training.train import train
from tests.core.plant import frames, history, model, moment, settings, table, train_on
from tests.recorder.ticks import sensor

ROWS, CHANGE = 6000, 2000


def plant(*, dp=1.0, flow=1.0, drift=0.0, rows=ROWS, seed=1):
    """From CHANGE on, `dp` and the true flow have these gains, and the hard sensor drifts. Returns the truth too."""
    columns = history(rows, seed)
    columns["dp"][CHANGE:] *= dp
    columns["flow"][CHANGE:] *= flow
    truth = columns["flow"].copy()
    columns["flow"][CHANGE:] *= 1 + np.linspace(0, drift, max(rows - CHANGE, 0))
    return columns, truth


def by_hand(truth, every=150, first=75):
    return {
        tick + 20: [AddReference(sample=float(truth[tick]), taken_ns=moment(tick).time_ns)]
        for tick in range(first, len(truth) - 20, every)
    }


def calibration(tick):
    return {tick - 10: [BeginMaintenance(duration_ns=MINUTE_NS)], tick: [EndMaintenance()]}


@pytest.fixture
def retrained(tmp_path):
    def retrained(columns, actions=None, asked=None, **changes):
        engine, ticks = Engine([chosen := settings(**changes)]), []
        for number, frame in enumerate(frames(columns)):
            ticks.append(engine.step(frame))
            notices = list(ticks[-1].notices)
            for action in (actions or {}).get(number, ()):
                try:
                    notices += engine.apply(action, moment(number), "anna").notices
                except Refusal as refusal:
                    notices.append(refusal.notice)
            for one in notices:
                entry = {"sensor": one.sensor, **one.details}
                append_audit(tmp_path / "audit.jsonl", frame.time_ns, "anna", one.event, [entry])
        writer = Writer(tmp_path / "recorder.sqlite", 10**8)
        writer.write([sensor(hard_sensor=chosen.hard_sensor)], ticks, [])
        writer.close()
        said = []
        return retrain(chosen, tmp_path, ["mill"], asked or Request(), said.append), " ".join(said)

    return retrained


def later(candidate, **change):
    """Its mean error as a share of the truth, and its share of good ticks, on more of the changed plant."""
    columns, truth = plant(**change, seed=5)
    rows = replay(settings(model=candidate.model, hard_sensor=None), table(columns)).rows[CHANGE + 600 :]
    return abs(np.mean(rows["value"] / truth[CHANGE + 600 :]) - 1), np.mean(rows["quality"] == 0)


@pytest.mark.parametrize("drift", [0.0, -0.08])
def test_a_changed_plant_is_learnt_from_samples_and_a_drift_on_top_is_not(retrained, drift):
    change = {"dp": 1.25, "flow": 1.06}
    columns, truth = plant(**change, drift=drift)
    actions = by_hand(truth)
    actions[3100] = [AddReference(sample=float(truth[3090]) * 10, taken_ns=moment(3090).time_ns)]
    candidate, said = retrained(columns, actions)
    error, good = later(candidate, **change)
    assert error < 0.005 and good > 0.95, said
    assert "41 reference samples" in said and candidate.score.samples >= 3
    assert candidate.model.card["data"]["last_time"] < format_time(candidate.scored_from_ns)
    assert (candidate.score.compared_ticks > 300) == (drift == 0)


@pytest.mark.parametrize("change", [{"drift": 0.08}, {"flow": 1.06}, {"dp": 1.25, "drift": -0.1}])
def test_with_nothing_to_vouch_for_the_hard_sensor_it_says_what_to_supply(retrained, change):
    with pytest.raises(InputError, match=r"drifted or the plant has changed.*samples.*calibrate.*up to 2027"):
        retrained(plant(**change)[0])


def test_no_earlier_time_is_offered_where_there_is_too_little_of_it(retrained):
    with pytest.raises(InputError, match=r"Then retrain\.$"):
        retrained(plant(flow=1.06)[0], asked=Request(start_ns=moment(CHANGE - 100).time_ns))


def test_samples_from_before_a_reset_vouch_for_nothing(retrained):
    columns, _ = plant(drift=0.08)
    with pytest.raises(InputError, match="drifted or the plant"):
        retrained(columns, by_hand(columns["flow"][:5000]) | {5100: [ForgetLearning()]})


def test_an_uncertain_period_is_learnt_where_the_two_still_agree(retrained):
    columns = history(ROWS)
    for tag, shift in {"feed": 12, "speed": 180, "current": 12, "dp": 1.2, "flow": 16}.items():
        columns[tag][CHANGE:] += shift * np.minimum(np.arange(ROWS - CHANGE) / 2000, 1) / 2
    candidate, said = retrained(columns)
    score = candidate.score
    assert score.candidate_good_ticks > 0.95 * score.ticks > 1.5 * score.good_ticks, said


def test_the_time_after_a_calibration_teaches_the_changed_plant_and_the_drift_after_it_does_not(retrained):
    columns, _ = plant(flow=1.06)
    columns["flow"][4400:] *= np.linspace(1, 0.9, ROWS - 4400)
    candidate, said = retrained(columns, calibration(2600))
    assert later(candidate, flow=1.06)[0] < 0.005 and "1 calibration" in said


def test_a_drift_that_was_put_right_and_a_blockage_that_passed_are_left_out(retrained):
    columns = history(ROWS)
    columns["flow"][1000:3000] *= np.linspace(1, 0.92, 2000)
    columns["dp"][4000:4500] *= 1.4
    candidate, said = retrained(columns)
    assert later(candidate)[0] < 0.003 and candidate.model.calibration.high[3] < 4.6 and "Left out 2," in said


def test_the_engineer_can_vouch_for_the_hard_sensor(retrained):
    candidate, _ = retrained(plant(flow=1.06)[0], asked=Request(as_read=True))
    assert later(candidate, flow=1.06)[0] < 0.005 and candidate.score.candidate_rmse < candidate.score.rmse / 5


def test_too_little_history_is_refused(retrained):
    with pytest.raises(InputError, match=r"Too little history: there are \d+ usable.*needs 300.*record for longer"):
        retrained(history(250))


@pytest.mark.parametrize("hard_sensor", ["flow", None])
def test_mapped_tags_a_late_reference_tag_and_the_options_are_kept(retrained, hard_sensor):
    trained = history(4000, 0)
    names = {"F": "feed", "S": "speed", "I": "current", "P": "dp", "Q": "flow", "M": "motor"}
    options = TrainOptions(
        "Q", tuple("FSIP"), method=Method.LINEAR, calc=("root = sqrt(P)",), limits=(0, 200), running_when=("M > 0",)
    )
    old = train(table_of(tuple(names), np.column_stack([trained[tag] for tag in names.values()])), options).model
    columns, truth = plant(flow=1.06, drift=0.05)
    columns["lab"] = truth[np.maximum((np.arange(ROWS) - 10) // 40 * 40, 0)]
    candidate, said = retrained(
        columns,
        model=replace(old, id="a"),
        input_tags={name: names[name] for name in "FSIP"},
        hard_sensor=hard_sensor,
        reference=ReferenceTag("lab", 10 * SECOND_NS),
        running_when=RunningWhen("motor", above=0.5),
    )
    new = options_of(candidate.model)
    assert replace(new, running_when=(), as_read=False) == replace(options, running_when=())
    assert new.running_when == ("motor above 0.5",) and "149 reference samples" in said
    assert candidate.model.card["target"]["mean"] == pytest.approx(truth[CHANGE:].mean(), rel=0.01)


def test_a_recorded_tag_is_not_learnt_from_for_having_the_targets_name(retrained):
    with pytest.raises(InputError, match=r"0 usable reference samples.*make its tag the sensor's hard_sensor"):
        retrained(history(1000), hard_sensor=None)


def test_a_sisters_stop_takes_nothing_from_a_sensor_whose_inputs_are_mapped(retrained):
    columns = history(1000)
    columns |= {"lab": columns["feed"], "motor": np.zeros(1000)}
    old = train_on(history(1000, 0), running_when=("motor above 0.5",))
    candidate, said = retrained(columns, model=old, input_tags={"feed": "lab"})
    assert candidate.model.card["data"]["fitted_rows"] > 600 and '"motor" is not recorded for this sensor' in said


def test_a_late_lab_value_as_the_hard_sensor_keeps_its_delay(retrained):
    def logged(columns):
        return columns | {"flow": columns["flow"][np.maximum((np.arange(ROWS) - 30) // 20 * 20, 0)]}

    old = train_on(logged(history(ROWS, 0)), target_delay_ns=30 * SECOND_NS)
    candidate, _ = retrained(logged(history(ROWS)), model=old)
    assert candidate.model.calibration.target_delay_ns == 30 * SECOND_NS and candidate.model.calibration.sparse_target
    assert 30 < candidate.score.compared_ticks < 50 and candidate.score.candidate_rmse < 0.4


def test_options_come_back_from_the_card_or_from_a_released_model():
    from edge_agent.demo.site import shipped_model
    from edge_agent.storage.model_file import load_model
    from edge_agent.training.prepare.mechanism import derived_inputs

    mill = load_model(shipped_model("mill"))
    mill = replace(mill, card={key: value for key, value in mill.card.items() if key != "options"})
    assert options_of(mill).linear_term and not options_of(mill, Method.LINEAR).linear_term
    for units in (mill.units, {}):
        roles = options_of(replace(mill, units=units)).roles
        assert derived_inputs(roles, {tag: units.get(tag, "") for tag in mill.inputs}) == mill.derived
    assert options_of(model()).spike_guard and not options_of(train_on(history(600), spike_guard=False)).spike_guard
