from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.speed.figures import Mismatch, require_same
from benchmarks.speed.models import rbf_model, unit_rows
from benchmarks.speed.programs.plant import row_at
from benchmarks.speed.replay import numpy_loop
from benchmarks.speed.site import Message, Site
from tests.networks.handmade import random_ensemble


@pytest.mark.parametrize(("ours", "theirs"), [([1.0], [1.1]), ([np.nan], [1.0]), ([1.0], [1.0, 1.0]), ([], [])])
def test_no_figure_is_given_for_sides_that_differ(ours, theirs):
    with pytest.raises(Mismatch):
        require_same("a row", ours, theirs, 0.01)


def test_the_numpy_loop_computes_what_the_kernels_do():
    rng = np.random.default_rng(0)
    ensemble, inputs = random_ensemble(rng), rng.normal(size=(1000, 3))

    estimates, _ = ensemble.run(inputs, np.zeros(len(inputs), bool))

    np.testing.assert_allclose(numpy_loop(ensemble, inputs)[-100:], estimates[-100:], atol=1e-9)


def test_an_old_reading_or_a_wrong_estimate_fails_the_check():
    rows = unit_rows()
    estimates, _ = rbf_model().ensemble.run(rows[:, :-1], np.zeros(len(rows), bool))

    def check(age_s, error):
        row = row_at(1000 - age_s, 7, len(rows))
        fields = {"sensor": "s0", "hard": rows[row, -1], "value": estimates[row] + error}
        Site.check(SimpleNamespace(rows=rows), [Message("softsensors/s0", 1000, 1000, fields)], [7])

    check(1, 0)
    for age_s, error in ((10, 0), (1, 1e-4)):
        with pytest.raises(Mismatch):
            check(age_s, error)
