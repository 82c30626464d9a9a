"""The config and its sensors, as the sampler and the outputs need them."""

from collections.abc import Sequence
from functools import lru_cache

from edge_agent.config.schema import Config
from edge_agent.core.sampler import TagRule
from edge_agent.core.settings import SensorSettings
from edge_agent.ports import InputInfo, SensorInfo

_input_info = lru_cache(maxsize=4096)(InputInfo)  # Sensors with one model share those of their common tags.


def tag_rules(config: Config, sensors: Sequence[SensorSettings]) -> list[TagRule]:
    """A rule for every tag in the config. One that no sensor reads is still recorded, for a later model."""
    periods_ns: dict[str, int] = {}
    for sensor in sorted(sensors, key=lambda sensor: sensor.model.period_ns):
        for name in sensor.all_tags():
            periods_ns.setdefault(name, sensor.model.period_ns)
    longest_ns = max(sensor.model.period_ns for sensor in sensors)
    references = {sensor.reference.tag for sensor in sensors if sensor.reference}
    return [
        TagRule(name, tag.connection, tag.holds_for_ns(periods_ns.get(name, longest_ns)), name in references)
        for name, tag in config.tags.items()
    ]


def sensor_info(sensor: SensorSettings, plant_unit: str | None) -> SensorInfo:
    model, calibration = sensor.model, sensor.model.calibration
    trained = zip(model.inputs, sensor.tags_of(model), calibration.low.tolist(), calibration.high.tolist(), strict=True)
    # A display that is scaled to the range should still show an estimate a little outside the training data.
    low, high = calibration.target_low, calibration.target_high
    margin = (high - low) / 4
    return SensorInfo(
        name=sensor.name,
        model=model.id,
        period_ns=model.period_ns,
        unit=model.units.get(model.target) or None,
        range_low=low - margin if low < 0 else max(0.0, low - margin),
        range_high=high + margin,
        hard_sensor=sensor.hard_sensor,
        inputs=tuple(
            _input_info(tag, model.units.get(name) or None, least, most) for name, tag, least, most in trained
        ),
        card=model.card,
        plant_unit=plant_unit,
    )
