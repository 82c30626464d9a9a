"""Where things that can be made again are kept between starts."""

import os
from pathlib import Path


def cache_root() -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(root, "edge-agent")
