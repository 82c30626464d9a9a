import shutil

import pytest

from edge_agent.config.load import load_setup
from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError
from edge_agent.storage.model_file import load_model
from tests.agent.models import flow_model


@pytest.fixture(scope="session")
def config_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    flow_model(folder / "flow.npz")
    flow_model(folder / "next.npz", offset=1)
    flow_model(folder / "slow.npz", period_ns=SECOND_NS)
    return folder


@pytest.fixture
def load(tmp_path, config_models):
    shutil.copytree(config_models, tmp_path, dirs_exist_ok=True)

    def load(text, reader=load_model, **options):
        (tmp_path / "unit3.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_setup(tmp_path / "unit3.yaml", reader, **options)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    """The lines of the error, without the folder."""

    def refusal(text, **options):
        with pytest.raises(InputError) as error:
            load(text, **options)
        return str(error.value).replace(f"{tmp_path}/", "").split("\n")

    return refusal
