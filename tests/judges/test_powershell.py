"""PowerShell's parser accepts what Windows nodes run, and finds in it the arguments that we meant."""

import base64
import json
import re
import subprocess
from pathlib import Path

import pytest

from poolkeeper.domain.logs.scripts import log_script
from tests.judges.pools import COMMANDS, WINDOWS_FILES, boot_documents
from tests.support.samples import PLANE

QUIET = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off", "DOTNET_CLI_TELEMETRY_OPTOUT": "1"}


@pytest.fixture
def parse(powershell, tmp_path):
    def parse(scripts):
        command = [powershell, "-NoProfile", "-NonInteractive", "-File", Path(__file__).with_name("parse.ps1")]
        runtime = {
            "DOTNET_ROOT": str(powershell.parents[1] / "lib/dotnet"),
            "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
        }
        given = {"input": json.dumps(scripts), "env": {"HOME": str(tmp_path), **QUIET, **runtime}}
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **given).stdout)

    return parse


def script_of(document):
    """EC2Launch runs what lies before the first closing tag. Karpenter adds the tags itself."""
    block = re.match("<powershell>(.*?)</powershell>", document, re.DOTALL)
    return block[1] if block else document


def test_user_data_parses_and_its_arguments_arrive_whole(parse):
    verdicts = parse({name: script_of(document) for name, document in boot_documents("windows2022").items()})
    assert [error for verdict in verdicts.values() for error in verdict["errors"]] == []

    commands = verdicts["windows2022-self-managed-full-ipv4"]["commands"]
    assert {words[3] for words in commands if words[0] == "Get-PoolFile"} == {file["path"] for file in WINDOWS_FILES}
    encoded = [words[-1] for words in commands if words[0] == "powershell.exe"]
    assert [base64.b64decode(text).decode("utf-16-le") for text in encoded] == COMMANDS
    _, *words = commands[-1]
    arguments = dict(zip(words[::2], words[1::2], strict=True))
    assert '--eviction-hard="memory.available<5%"' in arguments.pop("-KubeletExtraArgs").split()
    assert arguments == {
        "-EKSClusterName": PLANE.name,
        "-APIServerEndpoint": PLANE.endpoint,
        "-Base64ClusterCA": PLANE.certificate_authority,
        "-ServiceCIDR": PLANE.service_cidr,
        "-DNSClusterIP": PLANE.dns_address,
    }


def test_the_script_that_collects_logs_parses_and_its_form_arrives_whole(parse):
    form = {"key": "logs/web/1/${filename}", "policy": "it's $(signed)"}
    verdict = parse({"logs": "\n".join(log_script("windows", "https://bucket.invalid/", form))})["logs"]
    [upload] = [words for words in verdict["commands"] if words[0] == "curl.exe"]
    assert verdict["errors"] == []
    assert {f"{name}={value}" for name, value in form.items()} <= set(upload)


def test_the_parser_refuses_what_is_wrong(parse):
    verdicts = parse({"quote": "echo 'a", "brace": "if ($a) {", "drive": 'echo "$Path: a"', "newer": "a && b"})
    assert [name for name, verdict in verdicts.items() if not verdict["errors"]] == []
