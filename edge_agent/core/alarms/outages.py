"""A lost link is one fault, however many sensors it silences. The alarms that it causes are put under its name.

An alarm that stood before the loss stays its sensor's own, and one that outlasts the link's return becomes so.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from edge_agent.core.alarms.alarm import Alarm, Cause, Event
from edge_agent.core.frame import Frame
from edge_agent.core.point import Point
from edge_agent.core.results import Results
from edge_agent.tags import lost_link

_OF_LOST_TAGS = Cause.NO_ESTIMATE, Cause.HARD_SENSOR, Cause.INPUT
_DELAYS_OF_GRACE = 2  # An alarm takes one of its delays to clear, and tags come back one by one.


class Outages:
    def __init__(self, points: Mapping[str, Point]) -> None:
        self._points = points
        # For each active alarm under a link, the ticks for which that link has not explained it.
        self.unexplained = {
            (name, cause): 0
            for name, point in points.items()
            for cause, alarm in point.annunciator.alarms.items()
            if alarm.active and alarm.link
        }

    def follow(self, frame: Frame, results: Results, changes: Sequence[Alarm]) -> list[Alarm]:
        """The tick's alarm changes with their links, and then any that leave their link."""
        linked = [self._linked(frame, results, alarm) for alarm in changes]
        left = [self._review(frame, results, *key) for key in list(self.unexplained)]
        return linked + [self._linked(frame, results, alarm) for alarm in left if alarm]

    def _linked(self, frame: Frame, results: Results, alarm: Alarm) -> Alarm:
        if alarm.event is not Event.RAISED or alarm.cause not in _OF_LOST_TAGS:
            return alarm
        if link := _blamed(frame, results, alarm):
            self._points[alarm.sensor].annunciator.alarms[alarm.cause] = alarm = replace(alarm, link=link)
            self.unexplained[alarm.sensor, alarm.cause] = 0
        return alarm

    def _review(self, frame: Frame, results: Results, sensor: str, cause: Cause) -> Alarm | None:
        point, key = self._points[sensor], (sensor, cause)
        annunciator = point.annunciator
        alarm = annunciator.alarms[cause]
        if not (alarm.active and alarm.link):
            del self.unexplained[key]
            return None
        if sensor not in results.roster.places:
            return None
        link = _blamed(frame, results, alarm)
        if link == alarm.link:
            self.unexplained[key] = 0
            return None
        result = results[results.roster.places[sensor]]
        # In a stop an alarm cannot clear, nor can most while there is no estimate.
        if alarm.suppressed or (result.value is None and cause is not Cause.NO_ESTIMATE):
            return None
        self.unexplained[key] += 1
        if link or self.unexplained[key] > _DELAYS_OF_GRACE * point.estimator.delay_ticks(cause is Cause.INPUT):
            return annunciator.raise_anew(point.settings, cause, result)
        return None


def _blamed(frame: Frame, results: Results, alarm: Alarm) -> str | None:
    """With no estimate, the tag at fault may be any input by now, or the one that says whether the plant runs."""
    if alarm.cause is Cause.NO_ESTIMATE:
        return lost_link(results.reasons.get(results.roster.places[alarm.sensor]))
    return lost_link(frame.reasons.get(alarm.suspect or ""))
