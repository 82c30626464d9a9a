"""What a historian's whole export holds beside the tags that matter. All of it is made up, around any record."""

from collections.abc import Mapping

import numpy as np

from edge_agent.kernels import Floats

Columns = Mapping[str, Floats]


def wandering(rng: np.random.Generator, rows: int, ticks: float) -> Floats:
    """A signal of unit variance that forgets in about so many ticks."""
    lead = min(int(5 * ticks), 10 * rows) + 1
    response = np.exp(-np.arange(lead) / ticks)
    size = rows + lead
    spectrum = np.fft.rfft(rng.normal(size=size)) * np.fft.rfft(response / np.linalg.norm(response), size)
    return np.fft.irfft(spectrum, size)[lead:]


def useless_tags(rows: int, count: int, seed: int = 0) -> dict[str, Floats]:
    """White noise, slow signals and random walks in turn, that have nothing to do with anything."""
    rng = np.random.default_rng([seed, 3])
    tags = {}
    for number in range(count):
        if number % 3 == 0:
            signal = rng.normal(size=rows)
        elif number % 3 == 1:
            signal = wandering(rng, rows, 10 ** rng.uniform(1, 3.3))
        else:
            signal = np.cumsum(rng.normal(size=rows)) / np.sqrt(rows)
        level = 10 ** rng.uniform(0, 3)
        tags[f"aux_{number:04}"] = level * (1 + 0.05 * signal)
    return tags


def whole_export(columns: Columns, hard_sensor: str, divisor: str, useless: int, seed: int = 0) -> dict[str, Floats]:
    """The columns, useless tags, a second flow, its sum with the hard sensor, and the hard sensor over `divisor`.

    The sum is rounded and the ratio a tick late. Their names give nothing away. With the same seed, they follow
    whatever error has been put into the hard sensor, and all else stays the same.
    """
    rng, reading = np.random.default_rng([seed, 1]), columns[hard_sensor]
    rows, size = len(reading), float(np.median(reading[:100]))
    second = size * (2 + 0.03 * wandering(rng, rows, 300) + 0.003 * rng.normal(size=rows))
    ratio = reading / columns[divisor]
    calculated = {
        "FT_201": second,
        "FY_202": np.round(reading + second, 4 - int(np.log10(size) + 1)),
        "FY_203": np.append(ratio[0], ratio[:-1]),
    }
    return {**columns, **useless_tags(rows, useless, seed), **calculated}


def with_twin(columns: Columns, tag: str, parting_sd: Floats | float = 0.0, seed: int = 0) -> dict[str, Floats]:
    """A second transmitter, `tag`_b, that agrees to 2% of the tag's standard deviation, plus `parting_sd` of it."""
    rng, values = np.random.default_rng([seed, 2]), columns[tag]
    own = 0.015 * wandering(rng, len(values), len(values) / 10) + 0.01 * rng.normal(size=len(values))
    return {**columns, f"{tag}_b": values + values.std() * (own + parting_sd)}
