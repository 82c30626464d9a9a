"""`train` on a folder of units."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

from edge_agent.storage.model_file import load_model

LINEAR = ("--method", "linear", "--period", "1s")


def export(path, offset=0.0, prefix="", first_row=0):
    random = np.random.default_rng(first_row)
    feed, dp = random.normal(40, 3, 400), random.normal(20, 2, 400)
    flow = 2 * feed + 0.3 * dp**1.5 + offset + random.normal(0, 0.3, 400)
    times = np.datetime64("2026-01-01T00:00:00") + first_row + np.arange(400)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    rows = (",".join(map(str, row)) for row in zip(times, feed, dp, flow, strict=True))
    Path(path).write_text("\n".join([f"time,{prefix}feed,{prefix}dp,{prefix}flow", *rows]))


def test_each_unit_gets_the_model_that_it_would_get_alone_also_side_by_side(cli):
    for unit in (1, 2, 10):
        export(f"exports/mill{unit}.csv", unit, f"M{unit}.")
    code, text = cli("train", "exports", "--target", "M{unit}.flow", "--out", "models", "--jobs", 2, *LINEAR)
    assert code == 0 and re.findall(r"^(\d+) +M\1\.flow +\d+ +2 ", text, re.MULTILINE) == ["1", "2", "10"], text
    cli("train", "exports/mill10.csv", "--target", "M10.flow", "--out", "alone.npz", *LINEAR)
    assert Path("alone.npz").read_bytes() == Path("models/mill10.npz").read_bytes()


def test_bad_exports_lose_no_other_units_model(cli):
    for name in ("mill_a.csv", "mill_b.csv", "mill_b.txt", "mill_d/1.CSV", ".mill_x.csv", "~$mill_a.xlsx"):
        export(f"exports/{name}")
    export("exports/mill_d/2.csv", first_row=400)
    Path("exports/mill_c.csv").write_text("time,feed\n")
    Path("exports/mill_e").mkdir()
    Path("exports/notes.pdf").touch()
    code, text = cli("train", "exports", "--target", "flow", "--out", "models/{name}_air.npz", *LINEAR)
    assert code == 2 and sorted(path.name for path in Path("models").iterdir()) == ["mill_a_air.npz", "mill_d_air.npz"]
    assert load_model(Path("models/mill_d_air.npz")).card["data"]["rows"] == 800
    for words in ("mill_b.txt have one name", "mill_c: FAILED", "mill_e holds no export", "not exports: exports/notes"):
        assert words in text


def test_a_missing_extra_is_not_a_traceback_for_each_unit(cli, monkeypatch):
    export("exports/mill_a.csv")
    monkeypatch.setitem(sys.modules, "edge_agent.historian.read", None)
    with pytest.raises(ModuleNotFoundError):  # Which `main` puts into words.
        cli("train", "exports", "--target", "flow", "--out", "models", *LINEAR)


def test_sisters_start_from_a_parent_that_stays_as_it_is(cli):
    for unit, offset in (("a", 0), ("b", 1)):
        export(f"exports/mill_{unit}.csv", offset, f"MILL_{unit.upper()}.")
    Path("models").mkdir()
    cli("train", "exports/mill_a.csv", "--target", "MILL_A.flow", "--out", "models/mill_a.npz", *LINEAR)
    parent, like = Path("models/mill_a.npz").read_bytes(), ("--like", "models/mill_a.npz", "--out", "models")
    code, text = cli("train", "exports", *like, "--jobs", 1)
    assert code == 2 and "write {unit} or {UNIT}" in text
    code, text = cli("train", "exports", *like, "--rename", "MILL_A*=MILL_{UNIT}*", "--jobs", 1)
    assert code == 0 and Path("models/mill_a.npz").read_bytes() == parent, text
    assert load_model(Path("models/mill_b.npz")).inputs == ("MILL_B.feed", "MILL_B.dp")


def test_simulated_units_replace_no_export_and_a_replaced_model_is_named(cli):
    export("exports/mill_b.csv")
    real = Path("exports/mill_b.csv").read_bytes()
    code, text = cli("simulate", "mill", "--units", 2, "--out", "exports", "--duration", "10m")
    assert code == 2 and "mill_b.csv exists" in text
    assert [path.read_bytes() for path in Path("exports").iterdir()] == [real]
    texts = [cli("train", "exports", "--target", "flow", "--out", "models", *LINEAR)[1] for _ in range(2)]
    assert ["mill_b: The model of an earlier training is replaced" in text for text in texts] == [False, True]


def test_several_files_stay_one_history_and_a_folder_is_never_taken_for_one(cli):
    export("exports/march.csv")
    export("exports/april.csv", first_row=400)
    options = ("--target", "flow", "--out", "mill.npz", *LINEAR)
    code, text = cli("train", "exports", *options)
    assert code == 2 and "as in exports/*.csv" in text
    assert cli("train", "exports/march.csv", "exports/april.csv", *options)[0] == 0
    assert load_model(Path("mill.npz")).card["data"]["rows"] == 800
