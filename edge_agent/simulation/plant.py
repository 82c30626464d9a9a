"""What every simulated plant has: a clock, instruments that stand between it and its controllers, and faults."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import ClassVar, NamedTuple

import numpy as np

from edge_agent.errors import InputError, did_you_mean
from edge_agent.kernels import Floats
from edge_agent.simulation.faults import OF_ONE_TAG, Fault, FaultKind, of_kind

T_H_PER_KG_S = 3.6
_DEATHS = (FaultKind.FLAT, FaultKind.RAIL)
_DEAD_NOISE_SHARE = 0.05  # Of the instrument's usual noise: what its electronics alone make.
# How far a sister's transmitters are from true, as standard deviations: of the gain, and of the zero in noises.
_SISTER_GAIN = 0.02
_SISTER_ZERO_NOISES = 3.0
_GAIN_FAULTS = (FaultKind.SENSOR_DRIFT, FaultKind.FOULING, FaultKind.INPUT_DRIFT)


class Instrument(NamedTuple):
    tag: str
    unit: str
    lag_s: float
    noise: float  # One standard deviation.
    decimals: int


class Plant(ABC):
    """The same seed gives the same load, weather and noise, whatever the faults.

    Each `sister` above 0 is another unit of the same type, whose inputs' transmitters are set a little differently.
    """

    name: ClassVar[str]
    traverse_tag: ClassVar[str]  # The instrument with which the hard sensor is checked by hand.
    period_s: ClassVar[int]
    settling_s: ClassVar[int]  # Run before time 0, so that no history opens with the initial guess fading.
    instruments: ClassVar[tuple[Instrument, ...]]  # The last is the hard sensor.
    fault_kinds: ClassVar[tuple[FaultKind, ...]] = tuple(dict.fromkeys((*_GAIN_FAULTS, *OF_ONE_TAG)))

    def __init__(self, seed: int = 0, faults: Sequence[Fault] = (), sister: int = 0) -> None:
        self.sister = sister
        self.tags = tuple(instrument.tag for instrument in self.instruments)
        self.units = {instrument.tag: instrument.unit for instrument in self.instruments}
        self.hard_sensor = self.tags[-1]
        self.faults = tuple(faults)
        for fault in self.faults:
            self._check(fault)
        self._drifts = [(self._index(fault), fault) for kind in _GAIN_FAULTS for fault in of_kind(faults, kind)]
        self._freezes = [(self._index(fault), fault) for fault in of_kind(faults, FaultKind.FROZEN)]
        self._deaths = [(self._index(fault), fault) for kind in _DEATHS for fault in of_kind(faults, kind)]
        self._dead_levels: dict[Fault, float] = {}
        self._typos = [(self._index(fault), fault) for fault in of_kind(faults, FaultKind.TYPO)]

        self._noise_source = np.random.default_rng(seed)
        self._noise = np.array([instrument.noise for instrument in self.instruments])
        self._lag_share = -np.expm1([-self.period_s / instrument.lag_s for instrument in self.instruments])
        self._steps_per_unit = 10.0 ** np.array([instrument.decimals for instrument in self.instruments])

        gains, zeros = np.random.default_rng([sister, 1]).standard_normal((2, len(self.tags))) * bool(sister)
        gains[-1] = zeros[-1] = 0.0
        self._gains, self._zeros = 1 + _SISTER_GAIN * gains, _SISTER_ZERO_NOISES * self._noise * zeros

        self.time_s = -self.settling_s - self.period_s  # Of the latest readings.
        self._sensed = np.array(self._build(Random(seed)))
        self._readings = self._sensed.copy()
        self.truth = float(self._sensed[-1])  # What a perfect hard sensor would read.
        while self.time_s < -self.period_s:
            self.step()

    @abstractmethod
    def _build(self, random: Random) -> Sequence[float]:
        """Set up the process near its usual state, and return the instruments' true values."""

    @abstractmethod
    def _advance(self, readings: Sequence[float]) -> Sequence[float]:
        """One period of the process, whose controllers see only `readings`. Returns the true values."""

    def step(self) -> Floats:
        """The next period's readings, in the order of `tags`. The first are those of time 0."""
        self.time_s += self.period_s
        true_values = self._advance(self._readings.tolist())
        self.truth = true_values[-1]
        self._sensed += self._lag_share * (np.array(true_values) - self._sensed)
        noise = self._noise * self._noise_source.standard_normal(len(self.tags))
        analog = self._gains * self._sensed + self._zeros + noise
        for column, fault in self._drifts:
            analog[column] *= 1 + fault.size_at(self.time_s)
        for column, fault in self._deaths:
            if fault.active(self.time_s):
                leap = fault.size if fault.kind == FaultKind.RAIL else 0
                level = self._dead_levels.setdefault(fault, analog[column] * (1 + leap))
                analog[column] = level + _DEAD_NOISE_SHARE * noise[column]
        readings: Floats = np.rint(analog * self._steps_per_unit) / self._steps_per_unit + 0.0  # Never -0.
        for column, fault in self._freezes:
            if fault.active(self.time_s):
                readings[column] = self._readings[column]
        self._readings, logged = readings, readings.copy()
        # A typo is only in the log, so no controller sees it.
        for column, fault in self._typos:
            if fault.active(self.time_s) and fault.age_s(self.time_s) < self.period_s:
                logged[column] *= 10
        return logged

    def calibrate(self, drifts_again_at_s: float) -> None:
        """A technician puts the hard sensor right."""
        self._drifts = [
            (column, fault if fault.tag else replace(fault, at_s=drifts_again_at_s)) for column, fault in self._drifts
        ]

    def columns(self, truth: bool) -> dict[str, str]:
        """The names and units of `row`."""
        return self.units | ({f"true_{self.hard_sensor}": self.units[self.hard_sensor]} if truth else {})

    def row(self, truth: bool) -> list[float]:
        """A step's readings, and the true value after them if asked for."""
        readings: list[float] = self.step().tolist()
        return [*readings, round(self.truth, 3)] if truth else readings

    def _index(self, fault: Fault) -> int:
        return self.tags.index(fault.tag or self.hard_sensor)

    def _check(self, fault: Fault) -> None:
        if fault.kind not in self.fault_kinds:
            raise InputError(f"The {self.name} has no fault {fault.kind}. Choose from: {', '.join(self.fault_kinds)}.")
        if fault.kind not in OF_ONE_TAG:
            if fault.tag is not None:
                raise InputError(f"The fault {fault.kind} takes no tag. To make a tag drift, use input_drift.")
        elif fault.tag is None:
            raise InputError(f"The fault {fault.kind} needs a tag, such as tag={self.tags[0]}.")
        elif fault.tag not in self.tags:
            raise InputError(f'The {self.name} has no tag "{fault.tag}". {did_you_mean(fault.tag, self.tags)}')
        if fault.kind == FaultKind.FOULING and fault.ramp_s < 2 * self.period_s:
            raise InputError("The fault fouling needs the time from one cleaning to the next, such as ramp=6h.")
        if fault.kind == FaultKind.STOP and math.inf > fault.every_s <= fault.lasts_s:
            raise InputError("A stop that comes back must end before then, such as lasts=2h,every=1d.")
        lowest, highest = (0.0, 0.9) if fault.kind == FaultKind.BLOCKAGE else (-1.0, 1.0)
        if not lowest <= fault.size <= highest:
            raise InputError(f"The size of {fault.kind} must be between {lowest:.0%} and {highest:.0%}.")
