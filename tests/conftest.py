import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def plant_data():
    """The folder of real plant records, which are other people's and not in the repository."""
    folder = Path(os.environ.get("EDGE_AGENT_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not (folder / "coal_mill.csv").exists():
        pytest.skip("no real plant records: set EDGE_AGENT_DATA to their folder")
    return folder
