"""Input that is within its bytes, but dense, is refused with its cause under a cap on memory and processor time."""

import json
import subprocess
import sys

import pytest

from poolkeeper.domain import limits

# The smallest function has 512 MB. Each refusal takes a small part of the seconds, even on a busy machine.
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (512 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
from pathlib import Path
file = Path(sys.argv[1])
"""
READ_FILE = """
from poolkeeper_client.bodies import CreateRequest
from poolkeeper_client.cli.documents import read_document
from poolkeeper_client.errors import UsageError
try:
    read_document(file, CreateRequest)
except UsageError as error:
    print(error)
"""
READ_BODY = """
from poolkeeper.domain.document.document import check_document
from poolkeeper.domain.errors import Refusal
from poolkeeper.domain.parsing import parse_what_is_valid, read_json
from poolkeeper.domain.pool.requests import PoolRequest
try:
    body = read_json(file.read_bytes())
    parse_what_is_valid(PoolRequest, body)
    check_document(body)
except Refusal as refusal:
    print(refusal.problem().model_dump_json())
"""
MANY = limits.FILE_BYTES // 4 - 10


def under_caps(code, file, text):
    file.write_text(text)
    ran = subprocess.run([sys.executable, "-c", CAPPED + code, file], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-500:]
    return ran.stdout


FILES = {
    "list.yaml": (lambda: "a: [" + "0," * MANY * 2 + "]", "over 200,000 keys and values"),
    "lines.yaml": (lambda: "a:\n" + "- 0\n" * MANY, "over 200,000 keys and values"),
    "documents.yaml": (lambda: "---\n" * MANY, "over 200,000 keys and values"),
    "maps.json": (lambda: '{"a":[' + "{}," * MANY + "{}]}", "over 200,000 keys and values"),
    "deep.yaml": (lambda: "a: " + "[" * MANY, "nested too deeply"),
    "key.yaml": (lambda: "? " + "k" * MANY + "\n: [" + "0," * 5000 + "]", "the keys above it have over 1,000"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_dense_file(tmp_path, name):
    text, cause = FILES[name]
    assert cause in under_caps(READ_FILE, tmp_path / name, text())


def test_a_dense_file_without_libyaml(tmp_path):
    code = "import yaml; yaml.__with_libyaml__ = False\nfrom poolkeeper.domain import limits; limits.BODY_VALUES = 2000"
    assert "over 2,000 keys and values" in under_caps(code + READ_FILE, tmp_path / "list.yaml", FILES["list.yaml"][0]())


def unknown(count):
    return {f"field{n}": 0 for n in range(count)}


BODIES = {
    "unknown fields": (lambda: {"name": "demo"} | unknown(40_000), "and 39997 more"),
    "in every pool": (
        lambda: {"name": "demo", "nodePools": {f"p{n}": unknown(400) for n in range(100)}},
        "known field",
    ),
    "pools": (lambda: {"name": "demo", "nodePools": {f"p{n}": {"x": 0} for n in range(40_000)}}, "known field"),
    "faulty values": (lambda: {"name": "demo", "taints": [{}] * 190_000}, "is not a known field"),
    "values": (lambda: {"name": "demo", "manifests": [0] * 300_000}, "more than 200,000 values"),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_dense_request(tmp_path, name):
    body, cause = BODIES[name]
    problem = under_caps(READ_BODY, tmp_path / "body.json", json.dumps(body()))
    assert cause in json.loads(problem)["detail"] and len(problem) < limits.PROBLEM_BYTES


@pytest.mark.parametrize(("levels", "cause"), [(64, "is not a known field"), (65, "more than 64 levels deep")])
def test_nesting_stops_where_the_manual_says(tmp_path, levels, cause):
    assert cause in under_caps(READ_BODY, tmp_path / "body.json", '{"a":' * levels + "0" + "}" * levels)
