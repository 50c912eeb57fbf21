"""The reference says what the code has, and the manual stays short enough to read."""

import json
import re

from poolkeeper.domain.pool.requests import PoolRequest
from scripts import reference
from tests.unit.docs.pages import PAGES, ROOT, spans

REFERENCE = ROOT / "docs/reference"


def test_the_generated_parts_are_current():
    pages = reference.pages()
    assert pages, "no page has a generated part"
    assert [page.name for page, text in pages.items() if page.read_text() != text] == [], "run: make docs"


def documented_routes():
    """In a row, a path without a method has that of the path before it."""
    for cell in re.findall(r"^\| (`.*?`) \|", (REFERENCE / "api.md").read_text(), re.MULTILINE):
        method = ""
        for given, path in re.findall(r"`(?:([A-Z]+) )?([^`]+)`", cell):
            method = given or method
            for letter, prefix in (
                ("O", "C/operations/{id}"),
                ("P", "C/nodepools/{pool}"),
                ("C", "/v1/clusters/{cluster}"),
            ):
                path = re.sub(f"^{letter}", prefix, path)
            yield method.lower(), path


def test_the_table_of_routes_has_exactly_the_apis_routes():
    paths = json.loads((ROOT / "docs/openapi.json").read_text())["paths"]
    assert set(documented_routes()) == {(method, path) for path, methods in paths.items() for method in methods}


def test_every_field_of_a_pool_is_documented():
    fields = {field.alias for field in PoolRequest.model_fields.values()}
    assert fields - set(spans(REFERENCE / "pools.md")) == {"options"}  # which is the request's, and has its own page


def test_the_manual_stays_within_27000_words():
    assert sum(len(page.read_text().split()) for page in PAGES if page.name != "CHANGELOG.md") <= 27_000
