"""shellcheck has nothing to say about the scripts that nodes run."""

import subprocess

import pytest

from poolkeeper.domain.logs.scripts import log_script
from tests.judges.pools import boot_documents, parts_of

FORM = {"key": "logs/web/1/${filename}", "policy": "eyJhIjoiYiJ9+/="}


def findings(program, script, *options):
    command = [program, "--norc", "--format=gcc", *options, "-"]
    ended = subprocess.run(command, input=script, capture_output=True, text=True)
    assert ended.returncode in (0, 1), ended.stderr
    return ended.stdout.splitlines()


def test_al2023s_scripts(shellcheck):
    documents = boot_documents("al2023").values()
    scripts = {script for document in documents for script in parts_of(document, "text/x-shellscript")}
    assert len(scripts) == 2
    assert [finding for script in scripts for finding in findings(shellcheck, script)] == []


def test_ubuntus_scripts(shellcheck):
    scripts = set(boot_documents("ubuntu2404").values())
    assert [finding for script in scripts for finding in findings(shellcheck, script)] == []


@pytest.mark.parametrize("platform", ["linux", "bottlerocket"])
def test_the_script_that_collects_logs(shellcheck, platform):
    script = "\n".join(log_script(platform, "https://bucket.invalid/", FORM))
    # The SSM agent runs it with sh. SC2016 is about ${filename} in single quotes, which is for S3 to expand.
    assert findings(shellcheck, script, "--shell=sh", "--exclude=SC2016") == []


@pytest.mark.parametrize(
    ("script", "code"),
    [("#!/bin/bash\nrm $1\n", "SC2086"), ("#!/bin/bash\necho 'a\n", "SC1073"), ("#!/bin/sh\n[[ -e a ]]\n", "SC3010")],
)
def test_shellcheck_finds_what_is_wrong(shellcheck, script, code):
    assert code in " ".join(findings(shellcheck, script))
