"""The rule: nothing wrong or old marked good; no confirmed result, alarm or action lost; memory level.

The checker imports nothing of the product. Its limits are the manual's, and it excuses only what the manual says that
a fault may cost. `tests/benchmarks/test_soak.py` plants a bug against each part of the rule.
"""

from benchmarks.soak.checker import actions, alarms, course, goodness, results
from benchmarks.soak.checker.check import Check
from benchmarks.soak.checker.history import History
from benchmarks.soak.record import Record


def judge(record: Record) -> list[Check]:
    history = History(record)
    return [check for part in (goodness, results, alarms, actions, course) for check in part.checks(record, history)]
