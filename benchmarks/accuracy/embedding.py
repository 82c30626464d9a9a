"""Ways to use the Elman paper's embedding, compared on validation rows. This is how `manifold-elman` was designed.

The manifold is found anew for each rolling block from the rows before it. No test row is read.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.accuracy.scoring import rmse
from benchmarks.accuracy.tables import print_table
from benchmarks.accuracy.tasks import TASKS
from edge_agent.kernels import Floats
from edge_agent.training.learners.elman import ElmanDesign, elman_learner
from edge_agent.training.learners.manifold import fit_manifold
from edge_agent.training.learners.views import current_view
from edge_agent.training.prepare.record import FIRST_ROLLING_BLOCK, Record

_NEITHER = "inputs alone"


def run(tasks: Sequence[str]) -> None:
    rows: dict[str, list[float | str]] = {}
    for task in tasks:
        whole = TASKS[task]()
        values = np.column_stack([whole.inputs, whole.target])[: whole.training_rows]
        values = (values - values.mean(axis=0)) / values.std(axis=0)
        record = Record.of(values[:, :-1].copy(), values[:, -1].copy(), np.zeros(len(values), dtype=bool))
        errors, dimensions = _validate(record)
        for use in errors.keys() - {_NEITHER}:
            rows.setdefault(use, []).append(rmse(np.concatenate(errors[use])) / rmse(np.concatenate(errors[_NEITHER])))
        rows.setdefault("dimensions by BIC", []).append(f"{', '.join(map(str, dimensions))} of {record.signal_count}")
    title = "Validation RMSE of the improved Elman network / that with its inputs alone"
    print_table(title, ["Use", *tasks], dict(sorted(rows.items(), reverse=True)), ".3f")


def _validate(record: Record) -> tuple[dict[str, list[Floats]], list[int]]:
    errors: dict[str, list[Floats]] = {}
    dimensions = []
    for fold in record.folds[FIRST_ROLLING_BLOCK:]:
        past, rows = slice(fold.ticks.start), record.fitted_in(fold)
        manifold = fit_manifold(record.signals[past], record.target[past], record.starts[past], seed=0)
        embedded, screened = manifold.embed(record.signals), rows[~manifold.abnormal(record.signals[past])[rows]]
        dimensions.append(manifold.dimension)
        for use, (signals, fitted) in {
            _NEITHER: (record.signals, rows),
            "screening alone": (record.signals, screened),
            "embedding in place of the inputs": (embedded, screened),
            "embedding beside the inputs": (np.hstack([record.signals, embedded]), screened),
        }.items():
            seen = replace(record, signals=signals.astype(np.float32))
            members = elman_learner(seen, current_view(seen), ElmanDesign(), seed=0).fit(fitted)
            errors.setdefault(use, []).append(seen.estimates(members, fold.ticks)[0] - record.target[fold.ticks])
    return errors, dimensions
