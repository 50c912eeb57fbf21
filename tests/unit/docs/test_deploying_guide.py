"""The guides to deploying and to a first pool, held to template.yaml."""

import re
from pathlib import Path

from samtranslator.yaml_helper import yaml_parse

from tests.unit.docs.pages import PAGES

GUIDE = Path("docs/guides/deploy.md").read_text() + Path("docs/guides/first-pool.md").read_text()
TEMPLATE = yaml_parse(Path("template.yaml").read_text())


def section(title):
    return re.search(rf"^## {title}\n(.*?)(?=^##? |\Z)", GUIDE, re.MULTILINE | re.DOTALL)[1]


def kept_on_uninstall():
    cells = re.findall(r"^\| (`.*?`) \|", section("Uninstalling"), re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(cells)))


def test_the_guide_lists_what_an_uninstall_keeps():
    resources = TEMPLATE["Resources"].items()
    assert kept_on_uninstall() == {name for name, entry in resources if "Retain" in entry.get("DeletionPolicy", "")}


def test_the_outputs_that_the_manual_names_exist():
    named = {name for page in PAGES for name in re.findall(r"output\s`?([A-Z]\w+)", page.read_text())}
    # The cluster's stack has the other one.
    assert named - TEMPLATE["Outputs"].keys() == {"KarpenterNodeRoleArn"}
