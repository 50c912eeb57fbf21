"""Fetches the Kubernetes programs from conda-forge, once per user."""

import os
import platform
import shutil
import sys
from pathlib import Path

from poolkeeper_sandbox.errors import SandboxError
from poolkeeper_sandbox.versions import KUBERNETES_VERSION, VERSION_VARIABLE, VERSIONS

PACKAGES = (f"kubernetes-server {KUBERNETES_VERSION}.*", f"kubernetes-client {KUBERNETES_VERSION}.*", "etcd >=3.4")
PROGRAMS = frozenset({"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"})
# conda-forge's recipe for kubernetes-server skips Windows, Intel Macs, and Linux on Arm and POWER.
PLATFORMS = frozenset({("Linux", "x86_64"), ("Darwin", "arm64")})


def cache_directory() -> Path:
    if chosen := os.environ.get("POOLKEEPER_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "poolkeeper"


def check_platform(system: str, machine: str) -> None:
    if (system, machine) not in PLATFORMS:
        raise SandboxError(
            f"The sandbox cannot run on {system} {machine}: conda-forge has the Kubernetes {KUBERNETES_VERSION} "
            "server only for Linux on x86_64 and macOS on Apple silicon. Use one of those; WSL 2 counts as Linux."
        )


def ensure_binaries(channel: str = "conda-forge") -> Path:
    """Answers the directory that holds PROGRAMS."""
    check_platform(platform.system(), platform.machine())
    if KUBERNETES_VERSION not in VERSIONS:
        raise SandboxError(f"{VERSION_VARIABLE} is {KUBERNETES_VERSION!r}. Set it to one of {', '.join(VERSIONS)}.")
    prefix = cache_directory() / f"kubernetes-{KUBERNETES_VERSION}"
    if not _is_complete(prefix):
        try:
            _fetch_alone(channel, prefix)
        except OSError as error:
            raise SandboxError(
                f"Cannot store Kubernetes in {prefix.parent}: {error}. "
                "Set POOLKEEPER_CACHE_DIR to a writable directory with 1 GB free."
            ) from error
    return prefix / "bin"


def _is_complete(prefix: Path) -> bool:
    return all(os.access(prefix / "bin" / program, os.X_OK) for program in PROGRAMS)


def _fetch_alone(channel: str, prefix: Path) -> None:
    import fcntl  # Absent on Windows, which must get as far as check_platform.

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "fetch.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for another sandbox to finish fetching Kubernetes", file=sys.stderr, flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_complete(prefix):
            _fetch(channel, prefix)


def _fetch(channel: str, prefix: Path) -> None:
    from poolkeeper_sandbox.clusters.plane.download import download  # rattler is large, and needed only once.

    # The prefix appears by one rename, so an interrupted fetch leaves nothing that looks finished.
    staging = prefix.parent / "partial"
    shutil.rmtree(staging, ignore_errors=True)
    try:
        print(f"Fetching Kubernetes {KUBERNETES_VERSION} and etcd into {prefix}, once", file=sys.stderr, flush=True)
        download(channel, PACKAGES, staging / "prefix", staging / "packages")
        for program in (staging / "prefix" / "bin").iterdir():
            if program.name not in PROGRAMS:
                program.unlink()
        shutil.rmtree(prefix, ignore_errors=True)
        (staging / "prefix").rename(prefix)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
