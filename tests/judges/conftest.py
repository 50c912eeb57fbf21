"""Finds the judges that the Makefile has installed."""

import shutil
import tempfile
from pathlib import Path

import pytest

from scripts.judges import TOOLS, every_judge_is_required


def installed(name, path):
    if (found := TOOLS / name / path).exists():
        return found
    if every_judge_is_required():
        pytest.fail(f"{name} is not installed. Run: make .tools/{name}/installed", pytrace=False)
    return pytest.skip(f"{name} is not installed; only Linux on x86_64 is sure to have a package of it")


@pytest.fixture(scope="session")
def kubelet():
    """A copy, because the user that runs it may not be allowed into the checkout."""
    program = installed("kubelet", "bin/kubelet")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield shutil.copy(program, folder)


@pytest.fixture
def cloud_init():
    return installed("cloud-init", "cloudinit").parent


@pytest.fixture
def shellcheck():
    return installed("shellcheck", "bin/shellcheck")


@pytest.fixture
def powershell():
    return installed("powershell", "bin/pwsh")
