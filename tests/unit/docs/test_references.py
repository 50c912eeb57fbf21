"""What the docs point at is there."""

import re

import pytest

from poolkeeper.services.operations.types import TYPES
from scripts import diagrams
from tests.unit.docs.pages import PAGES, README, ROOT, blocks, prose, spans

CORE = ROOT / "layers/core/poolkeeper"
FOLDERS = "client|docs|events|functions|layers|sandbox|scripts|statemachines|templates|tests|domain|stacks|services"

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    headings = re.findall("^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_and_their_anchors_resolve(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@every_page
def test_the_files_scripts_and_make_targets_that_are_named_exist(page):
    code = "\n".join([*spans(page), *blocks(page, "sh")])
    paths = re.findall(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/.-]*", code)
    assert [path for path in paths if not (ROOT / path).exists() and not (CORE / path).exists()] == []
    modules = [ROOT / name.replace(".", "/") for name in re.findall(r"-m ((?:scripts|tests)\.[\w.]+)", code)]
    assert [module for module in modules if not module.is_dir() and not module.with_suffix(".py").exists()] == []
    targets = re.findall("^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall("^make ([a-z-]+)", code, re.MULTILINE)) <= set(targets)


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {ROOT / path for path, _ in links(README)} == {README}


def test_the_state_machines_are_drawn_as_they_are():
    assert diagrams.PAGE.read_text() == diagrams.page(), "run: python -m scripts.diagrams"


def test_the_docs_say_what_each_machine_carries():
    assert {row.machine.replace("-", "_") for row in TYPES.values()} <= {anchor for _, anchor in links(diagrams.PAGE)}


def test_the_picture_shows_the_readmes_rollout_and_fetches_nothing():
    picture = (ROOT / "docs/rollout.svg").read_text().replace("&#160;", " ")
    assert re.search(r"\$ (poolkeeper [^<]*)", picture)[1] in README.read_text() and "SUCCEEDED" in picture
    assert re.findall(r"https?://[^\"]*", picture) == ["http://www.w3.org/2000/svg"]
