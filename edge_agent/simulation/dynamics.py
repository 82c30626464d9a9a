"""The dynamic elements that both plants are made of. Each is stepped once a period."""

import math
from collections import deque
from random import Random


def clamp(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


class Lag:
    """A first-order lag."""

    def __init__(self, value: float, time_constant_s: float, period_s: float) -> None:
        self.value = value
        self._share = -math.expm1(-period_s / time_constant_s)

    def step(self, toward: float) -> float:
        self.value += self._share * (toward - self.value)
        return self.value


class DeadTime:
    def __init__(self, value: float, delay_s: float, period_s: float) -> None:
        self._on_the_way = deque([value] * round(delay_s / period_s))

    def step(self, value: float) -> float:
        self._on_the_way.append(value)
        return self._on_the_way.popleft()


class Wander:
    """A disturbance that strays from its mean and returns (Ornstein-Uhlenbeck), within 2.5 standard deviations."""

    def __init__(self, random: Random, mean: float, sd: float, memory_s: float, period_s: float) -> None:
        self._gauss = random.gauss
        self._mean, self._sd = mean, sd
        self._kept = math.exp(-period_s / memory_s)
        self._kick = math.sqrt(1 - self._kept**2)
        self._strayed = 0.0

    def step(self) -> float:
        self._strayed = clamp(self._kept * self._strayed + self._gauss(0.0, self._kick), -2.5, 2.5)
        return self._mean + self._sd * self._strayed


class Moves:
    """A setting that a person moves now and then to anywhere in its range, and that follows at a limited rate."""

    def __init__(
        self, random: Random, span: tuple[float, float], every_s: tuple[float, float], per_s: float, period_s: float
    ) -> None:
        self._random, self._span, self._every_s = random, span, every_s
        self._largest_step, self._period_s = per_s * period_s, period_s
        self.value = self._wanted = sum(span) / 2
        self._next_in_s = random.uniform(0, every_s[1])

    def step(self) -> float:
        self._next_in_s -= self._period_s
        if self._next_in_s <= 0:
            self._wanted = self._random.uniform(*self._span)
            self._next_in_s = self._random.uniform(*self._every_s)
        self.value += clamp(self._wanted - self.value, -self._largest_step, self._largest_step)
        return self.value


class Controller:
    """Proportional and integral action. The integral stops at the output's limits, so it does not wind up."""

    def __init__(
        self, output: float, gain: float, reset_s: float, limits: tuple[float, float], period_s: float
    ) -> None:
        self._integral, self._gain, self._limits = output, gain, limits
        self._integral_gain = gain * period_s / reset_s

    def step(self, error: float) -> float:
        self._integral = clamp(self._integral + self._integral_gain * error, *self._limits)
        return clamp(self._integral + self._gain * error, *self._limits)
