"""The nodes' scripts, in a real shell with stand-ins for their programs, and the unpacking of their work."""

import io
import os
import subprocess
import tarfile

import pytest

from poolkeeper.domain.logs.scripts import log_script
from poolkeeper_client.logs import repack

FORM = {"key": "logs/web/1/${filename}", "policy": "it's $(signed)"}
PROGRAMS = {
    "journalctl": 'echo "journal $*"',
    "tail": "echo 'no such file' >&2; exit 1",
    "cp": 'echo packed > "$2"',
    "curl": 'printf "%s\\n" "$@" > "$OUT/curl"; cat i-1.tar.gz > "$OUT/sent"; exit "$CURL_EXIT"',
    "apiclient": 'echo "$*" >> "$OUT/apiclient"; [ "$1" != get ] || echo "{\\"enabled\\": $ADMIN}"',
}


def run(platform, folder, admin="false", curl_exit="0"):
    (folder / "bin").mkdir()
    for name, body in PROGRAMS.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / "bin" / name).chmod(0o700)
    given = {"OUT": str(folder), "TMPDIR": str(folder), "ADMIN": admin, "CURL_EXIT": curl_exit}
    environment = {"PATH": f"{folder}/bin:{os.defpath}", "AWS_SSM_INSTANCE_ID": "i-1", **given}
    script = "\n".join(log_script(platform, "https://bucket.invalid/", FORM))
    return subprocess.run(["sh", "-c", script], env=environment, timeout=60).returncode


def test_a_missing_log_costs_no_other_and_the_form_reaches_curl_as_it_is(tmp_path):
    assert run("linux", tmp_path) == 0

    with tarfile.open(tmp_path / "sent") as sent:
        assert b"-u kubelet" in sent.extractfile("./kubelet.log").read()
        assert sent.extractfile("./cni-ipamd.log").read() == b"no such file\n"
    arguments = (tmp_path / "curl").read_text().splitlines()
    assert {f"{name}={value}" for name, value in FORM.items()} <= set(arguments)
    assert (arguments[-2], list(tmp_path.glob("tmp.*"))) == ("file=@i-1.tar.gz", [])


@pytest.mark.parametrize(("admin", "settings"), [("false", ["true", "false"]), ("true", [])])
def test_bottlerocket_s_admin_container_is_left_as_it_was_even_if_the_upload_fails(tmp_path, admin, settings):
    assert run("bottlerocket", tmp_path, admin, curl_exit="22") == 22

    calls = (tmp_path / "apiclient").read_text().splitlines()
    assert [call.rpartition("=")[2] for call in calls if call.startswith("set ")] == settings


def test_a_node_s_archive_cannot_reach_outside_its_folder():
    packed, merged = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name in ("./a/ok.log", "../../up", "/root", "..\\win"):
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, "/"
        archive.addfile(link)

    with tarfile.open(fileobj=merged, mode="w") as archive:
        repack(packed, "web/node", archive)
        assert archive.getnames() == [f"web/node/{name}" for name in ("a/ok.log", "up", "root", "_._win")]
