"""An upgrade of Poolkeeper sends the same bytes for the same pool or cluster."""

import difflib
import json
from typing import get_args

import pytest

from poolkeeper.domain.pool.families import ImageFamily
from poolkeeper.domain.pool.kinds import Kind
from tests.stored.generated import FAMILIES, GOLDEN, KINDS, generate, golden_files

GENERATED = generate()
ADVICE = """\
Users' stacks and nodes were made from the golden bytes. At their next operation, a changed template or name can make
CloudFormation replace resources, and changed user data, Karpenter objects or config hashes can roll their nodes.
If the change is meant, and is safe for what is deployed, write the files anew and review their diff:
  python -m tests.stored.generated"""


def readable_lines(name, data):
    if name.endswith(".txt"):
        return data.decode().splitlines()
    return [line for document in data.splitlines() for line in json.dumps(json.loads(document), indent=1).splitlines()]


@pytest.mark.parametrize("name", sorted(GENERATED.keys() | golden_files()))
def test_what_is_generated_equals_its_golden_file_byte_for_byte(name):
    file = GOLDEN / name
    golden, generated = file.read_bytes() if file.exists() else b"", GENERATED.get(name, b"")
    if generated != golden:
        sides = readable_lines(name, golden), readable_lines(name, generated)
        diff = "\n".join(difflib.unified_diff(*sides, "golden", "generated", lineterm=""))
        detail = diff or "The content is the same, but it is serialised differently."
        pytest.fail(f"tests/stored/golden/{name} is not what is generated now.\n{detail}\n{ADVICE}", pytrace=False)


def test_every_kind_and_image_family_has_golden_files():
    assert set(KINDS) == set(get_args(Kind))
    # Only an adopted group can have al2, and its launch template is not ours.
    assert set(FAMILIES) == set(get_args(ImageFamily)) - {"al2"}
