"""Files that root can use and the service, or a user without sudo, cannot."""

import errno
import runpy
from pathlib import Path

import pytest

from edge_agent.config.document import read_document
from edge_agent.errors import InputError
from edge_agent.sections import Secret, signature_of
from edge_agent.storage.model_file import load_model

INSTALLER = runpy.run_path(str(Path(__file__).parents[2] / "deploy/install.py"))
require_in_reach, Refusal = INSTALLER["require_in_reach"], INSTALLER["Refusal"]


@pytest.mark.parametrize("folder", ["/home", "/root", "/tmp", "/var/tmp"])
def test_a_python_in_a_folder_that_the_unit_hides_is_refused(folder):
    with pytest.raises(Refusal, match=f"{folder} is hidden from it"):
        require_in_reach(Path("/usr/bin/env"), Path(folder, "anna/.pyenv/lib/os.py"))


def test_a_python_must_be_open_to_every_user():
    require_in_reach(Path("/usr/bin/env"), Path("/etc/passwd"))
    with pytest.raises(Refusal, match="/proc/self/environ is closed to its user"):
        require_in_reach(Path("/proc/self/environ"))


@pytest.mark.parametrize("read", [read_document, load_model, signature_of, lambda path: Secret(file=path).read()])
def test_a_closed_file_is_refused_with_the_way_to_open_it(read, monkeypatch, tmp_path):
    def closed(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"Permission denied.*use sudo"):
        patch.setattr(Path, "open", closed)  # Tests may run as root, to whom nothing is closed.
        read(tmp_path / "file")
