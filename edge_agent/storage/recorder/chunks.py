"""A few seconds of ticks as one compressed blob. Numbers keep every bit.

A blob is zlib (whose checksum shows damage) of: the length of a JSON header, the header, then each array by columns
and byte planes, since one tag's high bytes hardly change from tick to tick.

The series names the fields that its results have. A field that `Result` has gained since reads as its default, and one
that it has lost is passed over.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from edge_agent.core.outcome import Tick
from edge_agent.core.result import FIELDS, NO_WORD, Result
from edge_agent.core.results import ROW_FIELDS, Results
from edge_agent.durations import SECOND_NS

FRAMES = "frames"
RESULTS = "results"
LONGEST_SPAN_NS = 600 * SECOND_NS  # So a search by time knows how far back a chunk may start.
MOST_TICKS = 256
SENSORS_PER_CHUNK = 25  # One sensor's history is read without unpacking the whole plant's.

# Each field's type where it is not None. The chunk itself knows the time and the sensor.
_TYPES = {name: (get_args(hint) or [hint])[0] for name, hint in get_type_hints(Result).items()}
del _TYPES["time_ns"], _TYPES["sensor"]
_NUMBERS = [name for name, kind in _TYPES.items() if kind is float]
_STATE = [name for name in _TYPES if name not in _NUMBERS]  # These seldom change, so each combination is kept once.
_CODED = [field.attribute for field in ROW_FIELDS if field.attribute in _STATE]  # The others are texts.
_state_of = attrgetter(*_STATE)
_CODES = {field.attribute: {None: NO_WORD} | {word: code for code, word in enumerate(field.words)} for field in FIELDS}


class Series(NamedTuple):
    """What the chunks of one series share. A reload that changes it starts another."""

    kind: str
    period_ns: int
    names: tuple[str, ...]  # Of tags or of sensors.
    fields: str = ""  # Of its results, parted by spaces: the numbers, then the others.


class Chunk(NamedTuple):
    series: Series
    first_ns: int
    last_ns: int
    blob: bytes


class Content:
    """An unpacked chunk. Raises zlib.error if it is damaged."""

    def __init__(self, blob: bytes, fields: str) -> None:
        self._fields = fields.split()
        header, (self._numbers, self._codes) = _unpack(blob)
        self.times_ns: list[int] = header[0] if fields else header
        self._states = header[1] if fields else []
        self._decoded: dict[int, dict[str, Any]] = {}

    def readings(self, row: int | list[int]) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
        """The values and qualities of a frame, or of several."""
        return self._numbers[row], self._codes[row]

    def column(self, name: str) -> NDArray[Any]:
        """One field of its results by tick and sensor, as a `Row` holds it: a number, or the code of a word."""
        place, numbers = self._fields.index(name), self._numbers.shape[-1]
        if place < numbers:
            return self._numbers[..., place]
        codes = np.array([_CODES[name][state[place - numbers]] for state in self._states])
        return np.asarray(codes[self._codes])

    def result(self, row: int, column: int, sensor: str) -> Result:
        numbers, code = self._numbers[row, column].tolist(), self._codes[row, column]
        if code not in self._decoded:
            state = zip(self._fields[len(numbers) :], self._states[code], strict=True)
            self._decoded[code] = {
                name: None if value is None else _TYPES[name](value) for name, value in state if name in _TYPES
            }
        fields: dict[str, Any] = {
            name: number if number == number else None
            for name, number in zip(self._fields, numbers, strict=False)
            if name in _TYPES
        }
        return Result(self.times_ns[row], sensor, **fields, **self._decoded[code])


def pack(ticks: Iterable[Tick]) -> Iterator[Chunk]:
    fields = " ".join(_NUMBERS + _STATE)
    for sensors, run in _runs(ticks):
        first, last = run[0].frame, run[-1].frame
        times_ns = [int(tick.frame.time_ns) for tick in run]
        values = np.array([tick.frame.values for tick in run], np.float64)
        qualities = np.array([tick.frame.qualities for tick in run], np.int8)
        blobs = {Series(FRAMES, first.period_ns, first.tags): _pack(times_ns, values, qualities)}
        numbers = np.array([[tick.results.rows[name] for name in _NUMBERS] for tick in run]).transpose(0, 2, 1)
        states, codes = _coded_states([tick.results for tick in run])
        for start in range(0, len(sensors), SENSORS_PER_CHUNK):
            group = slice(start, start + SENSORS_PER_CHUNK)
            used, its_codes = np.unique(codes[:, group], return_inverse=True)
            header = [times_ns, [states[code] for code in used.tolist()]]
            blob = _pack(header, numbers[:, group], its_codes.astype(np.uint16))
            blobs[Series(RESULTS, first.period_ns, sensors[group], fields)] = blob
        for series, blob in blobs.items():
            yield Chunk(series, int(first.time_ns), int(last.time_ns), blob)


def _runs(ticks: Iterable[Tick]) -> Iterator[tuple[tuple[str, ...], list[Tick]]]:
    """Ticks of one period with the same tags and sensors, in rising time."""
    growing: dict[int, tuple[tuple[str, ...], list[Tick]]] = {}
    for tick in ticks:
        frame, sensors = tick.frame, tick.results.roster.sensors
        if frame.period_ns in growing:
            known, run = growing[frame.period_ns]
            in_time = run[-1].frame.time_ns < frame.time_ns <= run[0].frame.time_ns + LONGEST_SPAN_NS
            if in_time and len(run) < MOST_TICKS and sensors == known and frame.tags == run[0].frame.tags:
                run.append(tick)
                continue
            yield known, run
        growing[frame.period_ns] = sensors, [tick]
    yield from growing.values()


def _coded_states(run: Sequence[Results]) -> tuple[list[tuple[Any, ...]], NDArray[np.int64]]:
    """Each combination of `_STATE` once, and which of them each sensor has at each tick."""
    known: dict[tuple[Any, ...], int] = defaultdict(count().__next__)
    codes = np.empty((len(run), len(run[0])), np.int64)
    places = range(len(run[0]))
    for its_codes, results in zip(codes, run, strict=True):
        coded = np.column_stack([results.rows[name] for name in _CODED])
        as_bytes = coded.view(f"V{coded.itemsize * len(_CODED)}").ravel().tolist()
        texts = results.roster.models, map(results.reasons.get, places), map(results.suspects.get, places)
        its_codes[:] = list(map(known.__getitem__, zip(as_bytes, *texts, strict=True)))
    firsts = np.unique(codes, return_index=True)[1].tolist()
    return [_state_of(run[first // len(places)][first % len(places)]) for first in firsts], codes


def _pack(header: Any, *arrays: NDArray[Any]) -> bytes:
    text = json.dumps([header, [(array.dtype.str, array.shape) for array in arrays]], separators=(",", ":")).encode()
    planes = [array[..., np.newaxis].view(np.uint8).T.tobytes() for array in arrays]
    return isal_zlib.compress(b"".join([len(text).to_bytes(4), text, *planes]), 1)


def _unpack(blob: bytes) -> tuple[Any, list[NDArray[Any]]]:
    content = zlib.decompress(blob)
    offset = 4 + int.from_bytes(content[:4])
    header, layouts = json.loads(content[4:offset])
    arrays = []
    for dtype, shape in layouts:
        planes = np.ndarray((np.dtype(dtype).itemsize, *reversed(shape)), np.uint8, content, offset)
        arrays.append(np.ascontiguousarray(planes.T).view(dtype).reshape(shape))
        offset += planes.size
    return header, arrays
