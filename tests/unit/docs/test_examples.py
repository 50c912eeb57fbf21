"""Every command in the docs is read by the real command line, and every example by the real models."""

import json
import re
import shlex

import pytest
import typer
import yaml
from typer.main import get_command

from poolkeeper.domain.document.document import check_document
from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.fleet.campaign_requests import CampaignRequest
from poolkeeper.domain.parsing import parse
from poolkeeper.domain.pool.requests import Command, CreateRequest, RegisterRequest
from poolkeeper.domain.resolve.field_rules import check_fields
from poolkeeper.domain.scaling.requests import DeleteNodesRequest, ScaleRequest
from poolkeeper_client import bodies, campaign_bodies
from poolkeeper_client.cli.app import app
from poolkeeper_client.cli.cluster_files import DocumentFlags
from poolkeeper_client.cli.documents import read_document
from tests.unit.docs.pages import PAGES, ROOT, blocks, spans

POOLKEEPER = get_command(app)
API = json.loads((ROOT / "docs/openapi.json").read_text())["components"]["schemas"]
BODIES = {"create": CreateRequest, "update": CreateRequest, "scale": ScaleRequest, "delete-nodes": DeleteNodesRequest}


def found_by(find):
    return [pytest.param(each, id=f"{page.stem}-{n}") for page in PAGES for n, each in enumerate(find(page), 1)]


def command_lines(page):
    script = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    return re.findall(r"(?:^|\$\(|&& |\| )(poolkeeper [^|>#)\n]*)", script, re.MULTILINE)


def mentions(page):
    """`a|b` is either, and `[a]` is taken as given."""
    for span in spans(page):
        if span.startswith("poolkeeper "):
            head, choices, tail = re.fullmatch(r"(.*?)(\S+\|\S+|$)(.*)", re.sub(r"[][]", "", span)).groups()
            yield from (head + choice + tail for choice in choices.split("|"))


def read(line, whole):
    """As far as the command would before it acts. A mention in a sentence may leave its arguments out."""
    command, words = POOLKEEPER, shlex.split(line)[1:]
    if " ".join(words[:2]) in command.commands:
        words[:2] = [" ".join(words[:2])]
    while words and words[0] in getattr(command, "commands", {}):
        command = command.commands[words.pop(0)]
    if hasattr(command, "commands") or not whole:
        # Not parsed in full, because a flag such as --install-completion acts as it is parsed.
        rest = command.make_parser(typer.Context(command)).parse_args(words)[1]
        assert not rest, f"{rest} is not understood"
    else:
        command.make_context(command.name, words)


@pytest.mark.parametrize("line", found_by(command_lines))
def test_a_command_line_parses(line):
    read(line, whole=True)


@pytest.mark.parametrize("line", found_by(mentions))
def test_a_command_in_a_sentence_exists_with_its_flags(line):
    read(line, whole=False)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("poolkeeper pool remove demo web", "not understood"),
        ("poolkeeper pool get demo", "name"),
        ("poolkeeper pool scale demo web --nodes 3", "--nodes"),
        ("poolkeeper pool delete demo web --drain-timeout soon", "not a duration"),
    ],
)
def test_a_wrong_command_line_would_be_found(line, complaint):
    with pytest.raises(Exception, match=complaint):
        read(line, whole=True)


def validate(text, file):
    """An example is told by its keys. Whatever is nothing else must be a pool, or some fields of one."""
    file.write_text(text)
    match next(yaml.safe_load_all(text)):
        case {"DetailType": "Node Pool Command", "Detail": detail} | ({"action": _} as detail):
            command = parse(Command, detail)
            parse(BODIES[command.action], command.body)
        case {"source": ["poolkeeper"], "detail-type": ["Operation Status Change"], "detail": pattern}:
            for name, values in pattern.items():
                field = API["OperationView"]["properties"][name]
                allowed = [value for choice in field.get("anyOf", [field]) for value in choice["enum"]]
                assert set(values) <= set(allowed)
        case {"name": _} as found if found.keys() & {
            "nodePools",
            "controlPlane",
            "addons",
            "serviceAccounts",
            "manifests",
        }:
            check_document(DocumentFlags(file).read()[0].document)
        case {"stages": _}:
            parse(CampaignRequest, read_document(file, campaign_bodies.CampaignRequest))
        case {"region": _}:
            parse(RegisterRequest, read_document(file, bodies.RegisterRequest))
        case _:
            request = parse(CreateRequest, read_document(file, bodies.CreateRequest))
            for pool in (request, *(request.node_pools or {}).values()):
                assert check_fields(pool) == []


@pytest.mark.parametrize("text", found_by(lambda page: blocks(page, "yaml", "json")))
def test_an_example_is_valid(text, tmp_path):
    validate(text, tmp_path / "example")


@pytest.mark.parametrize(
    "text", ["sise: 3", "{name: a, nodePools: {web: {sise: 3}}}", "{action: scale, cluster: a, body: {sise: 3}}"]
)
def test_a_wrong_example_would_be_found(text, tmp_path):
    with pytest.raises(Invalid):
        validate(text, tmp_path / "example")
