import itertools

import pytest

from edge_agent.historian.options import ReadOptions
from edge_agent.historian.read import read_history


@pytest.fixture
def read(tmp_path):
    """Read each text as a file, all together."""
    numbers = itertools.count()

    def read_texts(*texts, **options):
        paths = [tmp_path / f"export{next(numbers)}.csv" for _ in texts]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_history(paths, ReadOptions(**options))

    return read_texts
