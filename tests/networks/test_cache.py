import os
import subprocess
import sys

PROGRAM = """
from edge_agent.core.mechanism import air_density
print(round(air_density(0.0, 0.0), 3))
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"


def run(cache, prelude=""):
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-c", prelude + PROGRAM], env=env, capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


def test_a_kernel_runs_on_a_full_disk_and_after_a_power_cut_emptied_its_cache(tmp_path):
    assert run(tmp_path, FULL_DISK) == run(tmp_path) == "1.293"
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert run(tmp_path) == "1.293" and index.stat().st_size > 0
