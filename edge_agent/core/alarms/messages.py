"""What an alarm tells the operator."""

from edge_agent.core.alarms.alarm import Alarm, Cause
from edge_agent.core.result import Result
from edge_agent.core.settings import SensorSettings
from edge_agent.core.tick.codes import BEST_IN_DOUBT_BIT, FOR_ESTIMATE_BIT, FOR_HARD_SENSOR_BIT
from edge_agent.tags import Quality

_USE_BEST = "until then use the best value while its quality is good."
_NO_BEST = "the estimate is in doubt too, so do not rely on the best value. Take a reference measurement."


_SIDES = {
    FOR_ESTIMATE_BIT: "Reference samples side with the estimate. ",
    FOR_HARD_SENSOR_BIT: "Reference samples side with the hard sensor, so the model is the one that is off. ",
}


def is_outdated(settings: SensorSettings, alarm: Alarm, conditions: int) -> bool:
    """Whether a standing alarm's advice on the best value, or what it says of the references, no longer holds."""
    if alarm.cause is Cause.DRIFT and any(
        alarm.message.startswith(_SIDES[bit]) != bool(conditions & bit) for bit in _SIDES
    ):
        return True
    advises = alarm.cause in (Cause.DRIFT, Cause.HARD_SENSOR) and alarm.suspect == settings.hard_sensor
    advises = advises and not alarm.message.startswith(_SIDES[FOR_HARD_SENSOR_BIT])
    return advises and alarm.message.endswith(_NO_BEST) != bool(conditions & BEST_IN_DOUBT_BIT)


def alarm_message(settings: SensorSettings, alarm: Alarm, result: Result, conditions: int) -> str:
    """What is wrong and what to do. A text stands for as long as its alarm, so a size in it is said to be past."""
    best_in_doubt = bool(conditions & BEST_IN_DOUBT_BIT)
    hard, model, cause, suspect = settings.hard_sensor, settings.model, alarm.cause, alarm.suspect
    advice = _NO_BEST if best_in_doubt else _USE_BEST
    if cause is Cause.DRIFT:
        if conditions & FOR_HARD_SENSOR_BIT:
            return f"{_SIDES[FOR_HARD_SENSOR_BIT]}Keep entering samples, which correct it, or retrain it."
        sided = _SIDES[FOR_ESTIMATE_BIT] if conditions & FOR_ESTIMATE_BIT else ""
        if suspect == hard and best_in_doubt:
            return f"{sided}{hard} was found to read wrong. Inspect and calibrate it; {advice}"
        error = _direction(result.residual, "the estimate")
        if (then := alarm.raised_residual) and then * (result.residual or then) > 0:
            error += _size(then, model.units.get(model.target), alarm.raised_estimate, "raised")
        if suspect == hard:
            return f"{sided}{hard} {error}. Inspect and calibrate it; {advice}"
        return (
            f"{sided}{hard} {error}, and it is not yet clear which is wrong."
            " Check the sensor against a reference, and look for a change in the process."
        )
    if cause is Cause.HARD_SENSOR:
        state = "gives no value" if result.hard is None else "is frozen, at a rail or reports itself uncertain"
        return f"{hard} {state}. Check the transmitter and its wiring; {advice}"
    if cause is Cause.PROCESS:
        return (
            "The process no longer behaves as it did in training, so the estimate is uncertain. Look for a blockage,"
            " a new feed or wear. If the change is here to stay, accept it as the new normal, or retrain."
        )
    if cause is Cause.NO_ESTIMATE:
        return f"There is no estimate: {result.reason}. Restore that tag or its connection."
    name = dict(zip(settings.tags_of(model), model.inputs, strict=True)).get(result.suspect or "")
    if name is None or result.suspect_error is None:
        if result.quality is Quality.GOOD:
            return "Inputs that barely move the estimate contradict each other. Check their calibration."
        return f"The estimate is uncertain: {result.reason}. Check the transmitter and its wiring."
    effect = "" if result.quality is Quality.GOOD else ", so the estimate is uncertain"
    when = "raised" if alarm.raised_ns == result.time_ns else "it was named"
    error = _direction(result.suspect_error, "the other tags")
    error += _size(result.suspect_error, model.units.get(name), None, when)
    return (
        f"Input {result.suspect} {error}{effect}."
        " Check its calibration. If it is sound, look for a change in the process there, such as a blockage."
    )


def _direction(amount: float | None, against: str) -> str:
    return f"reads {'wrong' if amount is None else 'high' if amount > 0 else 'low'} against {against}"


def _size(amount: float, unit: str | None, of: float | None, when: str) -> str:
    size = f"{abs(amount):.3g} {unit}" if unit else f"{abs(amount):.3g}"
    share = f", or {abs(amount / of):.1%}," if of and abs(amount) < abs(of) else ""
    return f" (by {size}{share} when {when})"
