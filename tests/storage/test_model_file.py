import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.errors import InputError
from edge_agent.storage.model_file import LARGEST_UNPACKED_BYTES, load_model, save_model
from tests.core.plant import Watch, history, model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "mill.npz"
    save_model(model(), path)
    return path


def rewritten(saved, folder, **changes):
    with np.load(saved) as file:
        np.savez(folder / "changed.npz", **dict(file) | changes)
    return folder / "changed.npz"


def test_a_saved_model_gives_the_same_results_and_the_same_bytes_again(saved, tmp_path):
    loaded = load_model(saved)
    assert Watch(history(200), model=loaded).results == Watch(history(200)).results
    save_model(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_a_changed_weight_is_refused_by_the_hash(saved, tmp_path):
    with pytest.raises(InputError, match="hash does not match"):
        load_model(rewritten(saved, tmp_path, **{"calibration.low": np.zeros(4)}))


def test_a_newer_format_is_refused_with_the_fix(saved, tmp_path):
    meta = np.frombuffer(json.dumps({"format": 2}).encode(), np.uint8)
    with pytest.raises(InputError, match="Upgrade edge-agent"):
        load_model(rewritten(saved, tmp_path, meta=meta))


def test_a_pickle_is_never_opened(saved, tmp_path):
    with pytest.raises(InputError, match="not a model file"):
        load_model(rewritten(saved, tmp_path, meta=np.array([{"format": 1}], object)))


def test_a_file_that_unpacks_past_the_limit_or_claims_to_is_refused(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    for content, why in ((bytes(LARGEST_UNPACKED_BYTES + 1), "over 64 MiB"), (header.getvalue(), "false header")):
        with zipfile.ZipFile(tmp_path / "big.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("meta.npy", content)
        with pytest.raises(InputError, match=why):
            load_model(tmp_path / "big.npz")


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_damage_anywhere_is_refused_or_harmless(saved, place, flip, cut):
    content = bytearray(saved.read_bytes())
    content[int(place * len(content))] ^= flip
    (damaged := saved.with_name("damaged.npz")).write_bytes(content[: int(place * len(content))] if cut else content)
    try:
        assert load_model(damaged).id == model().id
    except InputError as error:
        assert str(damaged) in str(error)


def test_a_model_may_have_the_longest_name_that_a_file_can(tmp_path):
    path = tmp_path / f"{'m' * 251}.npz"
    assert save_model(model(), path).id == load_model(path).id
