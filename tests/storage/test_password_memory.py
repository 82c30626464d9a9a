import subprocess
import sys

SIGN_INS = """
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from edge_agent.core.roles import Role, User
from edge_agent.storage.users import hash_password, is_password

user = User("anna", Role.VIEWER, hash_password("anna", "a few long words"), "")
pages = lambda: int(Path("/proc/self/statm").read_text().split()[1])
before, threads = pages(), [ThreadPoolExecutor(1) for _ in range(3)]
assert all(thread.submit(is_password, user, "a few long words").result() for thread in threads)
print((pages() - before) * 4096)
"""


def test_no_thread_keeps_the_memory_of_a_password_check():
    assert int(subprocess.check_output([sys.executable, "-c", SIGN_INS])) < 5_000_000
