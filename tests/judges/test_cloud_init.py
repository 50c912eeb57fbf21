"""cloud-init finds in our user data the parts that we meant, each whole."""

import json
import subprocess
import sys
from pathlib import Path

from tests.judges.pools import boot_documents

SCRIPT, NODE_CONFIG = "text/x-shellscript", "application/node.eks.aws"


def split(library, documents):
    command = [sys.executable, "-P", Path(__file__).with_name("cloud_init.py")]
    given = {"input": json.dumps(documents), "env": {"PYTHONPATH": str(library)}}
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **given).stdout)


def faults(parts, media_types):
    if (found := [media_type for media_type, _ in parts]) != media_types:
        return [f"its parts are {found}"]
    bodies = dict(parts)
    is_whole = {
        SCRIPT: lambda text: (
            text.startswith("#!/bin/bash\n") and text.endswith("\ntouch /var/lib/poolkeeper-prepared\n")
        ),
        NODE_CONFIG: lambda text: json.loads(text)["kind"] == "NodeConfig",
    }
    return [f"its {media_type} is not whole" for media_type in found if not is_whole[media_type](bodies[media_type])]


def test_al2023_gets_its_script_and_then_its_node_config(cloud_init):
    def expected(name):
        if "plain" in name:
            return [NODE_CONFIG]
        return [SCRIPT] if "karpenter-commands" in name else [SCRIPT, NODE_CONFIG]

    documents = boot_documents("al2023")
    found = {name: faults(parts, expected(name)) for name, parts in split(cloud_init, documents).items()}
    assert found == {name: [] for name in documents}


def test_ubuntu_gets_one_script_even_if_a_command_looks_like_mime(cloud_init):
    documents = boot_documents("ubuntu2404")
    assert split(cloud_init, documents) == {name: [[SCRIPT, text]] for name, text in documents.items()}


def test_cloud_init_does_not_find_the_parts_of_a_broken_document(cloud_init):
    good = boot_documents("al2023")["al2023-self-managed-full-ipv4"]
    broken = {
        "no version": good.replace("MIME-Version: 1.0", "Subject: none"),
        "another boundary": good.replace('boundary="poolkeeper"', 'boundary="other"'),
        "a boundary in the script": good.replace(r"\n--poolkeeper--\n", "\n--poolkeeper--\n"),
    }
    accepted = [name for name, parts in split(cloud_init, broken).items() if not faults(parts, [SCRIPT, NODE_CONFIG])]
    assert accepted == []
