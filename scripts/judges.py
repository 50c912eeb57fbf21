"""Installs one of the outside programs that judge what we generate, into .tools. It starts none of them."""

import asyncio
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rattler.exceptions import SolverError

from scripts.conda_tool import fetch

TOOLS = Path(__file__).resolve().parents[1] / ".tools"
_FROM_CONDA_FORGE = {
    "kubelet": "kubernetes-node 1.34.*",
    "shellcheck": "shellcheck 0.11.*",
    "powershell": "powershell 7.6.*",
}
_LIBRARY = "usr/lib/python3*/*-packages/cloudinit"


def every_judge_is_required() -> bool:
    """Other platforms lack a package for some of them."""
    return (platform.system(), platform.machine()) == ("Linux", "x86_64")


def install(name: str) -> None:
    folder = TOOLS / name
    folder.mkdir(parents=True, exist_ok=True)
    if name == "cloud-init":
        found = _copy_cloud_init(folder)
    else:
        found = _install_from_conda_forge(folder, _FROM_CONDA_FORGE[name])
    if not found and every_judge_is_required():
        sys.exit(f"No package of {name} was found. For cloud-init without apt, install your distribution's package.")
    if not found:
        print(f"This platform has no package of {name}, so its tests will be skipped.")


def _install_from_conda_forge(folder: Path, package: str) -> bool:
    try:
        asyncio.run(fetch(folder, [package]))
    except SolverError as error:
        print(error, file=sys.stderr)
        return False
    return True


def _copy_cloud_init(folder: Path) -> bool:
    """Only distributions package it. We take its Python library, and none of its services or settings."""
    with tempfile.TemporaryDirectory() as scratch:
        root = _unpack_with_apt(Path(scratch)) if shutil.which("apt-get") else Path("/")
        if library := next(root.glob(_LIBRARY), None):
            shutil.copytree(library, folder / "cloudinit", dirs_exist_ok=True)
        return library is not None


def _unpack_with_apt(scratch: Path) -> Path:
    # With package lists of its own, apt needs no root and changes nothing on the machine.
    (scratch / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
    # An unrelated repository may fail to update. The download says so if that matters.
    subprocess.run([*apt, "update"], check=False, capture_output=True)
    # Newer releases of Ubuntu keep the library in the second package.
    for package in ("cloud-init", "cloud-init-base"):
        subprocess.run([*apt, "download", package], check=True, cwd=scratch)
        subprocess.run(["dpkg", "--extract", next(scratch.glob(f"{package}_*.deb")), scratch / "root"], check=True)
        if any((scratch / "root").glob(_LIBRARY)):
            break
    return scratch / "root"


if __name__ == "__main__":
    install(sys.argv[1])
