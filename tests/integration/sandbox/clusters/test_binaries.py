import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from poolkeeper_sandbox.clusters.plane import download
from poolkeeper_sandbox.clusters.plane.binaries import PROGRAMS, cache_directory, check_platform, ensure_binaries
from poolkeeper_sandbox.errors import SandboxError


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("POOLKEEPER_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def downloads(monkeypatch):
    made = []

    def slow_download(channel, packages, prefix, scratch):
        made.append(prefix)
        (prefix / "bin").mkdir(parents=True)
        for program in (*PROGRAMS, "kubeadm"):
            (prefix / "bin" / program).touch(mode=0o755)
            time.sleep(0.02)

    monkeypatch.setattr(download, "download", slow_download)
    return made


def test_the_cache_follows_xdg_unless_it_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("POOLKEEPER_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_directory() == tmp_path / "poolkeeper"

    monkeypatch.setenv("POOLKEEPER_CACHE_DIR", str(tmp_path / "named"))
    assert cache_directory() == tmp_path / "named"


def test_sandboxes_that_start_together_fetch_once(cache, downloads):
    with ThreadPoolExecutor() as pool:
        [directory] = set(pool.map(lambda _: ensure_binaries(), range(4)))

    assert len(downloads) == 1 and {program.name for program in directory.iterdir()} == PROGRAMS


def test_what_an_interrupted_fetch_left_is_discarded(cache, downloads):
    (cache / "partial" / "prefix" / "bin").mkdir(parents=True)
    (cache / "partial" / "prefix" / "bin" / "etcd").write_text("half")

    assert (ensure_binaries() / "etcd").read_text() == ""
    assert not (cache / "partial").exists()


def test_without_a_network_the_error_names_the_way_out(cache, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SandboxError, match="needs the network"):
            ensure_binaries(f"http://127.0.0.1:{closed.getsockname()[1]}/conda-forge")


def test_a_cache_that_cannot_be_written_is_reported(cache):
    cache.write_text("a file is in the way")

    with pytest.raises(SandboxError, match="POOLKEEPER_CACHE_DIR"):
        ensure_binaries()


@pytest.mark.parametrize("platform", [("Windows", "AMD64"), ("Linux", "aarch64"), ("Darwin", "x86_64")])
def test_a_platform_without_binaries_is_refused_at_once(platform):
    with pytest.raises(SandboxError, match=f"cannot run on {' '.join(platform)}"):
        check_platform(*platform)


def test_another_version_is_chosen_by_a_variable_and_must_be_one_that_eks_offers(cache):
    def printed(version, expression):
        code = f"from poolkeeper_sandbox.clusters.plane.binaries import *; print({expression})"
        environment = os.environ | {"POOLKEEPER_SANDBOX_KUBERNETES": version}
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert "kubernetes-server 1.32.*" in printed("1.32", "PACKAGES")
    assert "Set it to one of 1.32, " in printed("1.9", "ensure_binaries()")
