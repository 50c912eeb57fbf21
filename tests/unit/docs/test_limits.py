"""The manual states the limits that the code has."""

from scripts import limits


def test_the_table_of_limits_is_current():
    pages = limits.pages()
    assert pages, "no page has the table"
    assert [page.name for page, text in pages.items() if page.read_text() != text] == [], (
        "run: python -m scripts.limits"
    )
