import pytest

from tests.peers.mosquitto import Mosquitto
from tests.peers.tahu import Tahu


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as started:
        yield started


@pytest.fixture(scope="session")
def tahu():
    with Tahu() as started:
        yield started
