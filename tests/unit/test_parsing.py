import pytest

from poolkeeper.domain.errors import Invalid, Refusal
from poolkeeper.domain.paging import Paging
from poolkeeper.domain.parsing import parse_what_is_valid, read_json
from poolkeeper.domain.pool.options import OptionsInput
from poolkeeper.domain.pool.requests import PoolRequest
from poolkeeper.domain.selectors import matches, parse_selector
from tests.support.samples import options


@pytest.mark.parametrize(
    ("raw", "status", "cause"),
    [
        (b"{not json", 400, "not JSON"),
        (b"[]", 400, "must be a JSON object"),
        (b'{"a": 1, "a": 2}', 400, "appears twice"),
        (b'{"a": NaN}', 400, "NaN"),
        (b'{"a": "\xff"}', 400, "not JSON"),
        (b'{"a": "\\ud800"}', 400, "surrogate"),
        (b'{"a":' * 65 + b"1" + b"}" * 65, 400, "nested"),
        (b"[" * 100_000, 400, "nested"),
        (b" " * (1024 * 1024 + 1), 413, "the limit is"),
    ],
    ids=range(9),
)
def test_an_unreadable_body_is_refused_with_its_cause(raw, status, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        read_json(raw)
    assert refusal.value.status == status


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_as_editors_save_it(encoding):
    assert read_json('{"a":\r\n"é"}'.encode(encoding)) == {"a": "é"}


def test_the_sound_fields_of_a_faulty_body_are_kept_for_further_checks():
    request, violations, faulty = parse_what_is_valid(PoolRequest, {"size": -1, "image": "ami-1", "colour": 1})
    assert (request.image, len(violations), faulty) == ("ami-1", 2, {"size", "colour"})


@pytest.mark.parametrize(
    ("selector", "matched"),
    [
        ("", True),
        ("app=web", True),
        ("app==db", False),
        ("app!=db, tier", True),
        ("!tier", False),
        ("app in (a, web)", True),
        ("x notin (a,b),app", True),
    ],
)
def test_pod_selectors_follow_kubectl(selector, matched):
    assert matches(parse_selector(selector), {"app": "web", "tier": "1"}) is matched


@pytest.mark.parametrize(
    ("given", "size", "window"),
    [
        ({}, 3, (1, 0, 1)),
        ({}, 30, (3, 0, 3)),
        ({}, 31, (4, 0, 4)),
        ({}, 0, (1, 0, 1)),
        ({"maxSurge": 0, "maxUnavailable": 0, "maxBatchSize": 0}, 50, (5, 0, 5)),
        ({"maxSurge": 0, "maxUnavailable": "25%"}, 10, (0, 2, 2)),
        ({"maxSurge": 0, "maxUnavailable": "10%"}, 3, (0, 1, 1)),
        ({"maxSurge": 4, "maxUnavailable": 1, "maxBatchSize": 2}, 10, (4, 1, 2)),
    ],
)
def test_the_window_follows_the_options(given, size, window):
    assert tuple(options(**given).pace(size).model_dump().values()) == window


def test_options_override_field_by_field():
    merged = options(drain={"timeout": 5, "force": True}).overridden(
        OptionsInput.model_validate({"drain": {"force": False}})
    )
    assert (merged.drain.timeout, merged.drain.force) == (5, False)


def test_pages_cover_a_list_once():
    seen, token = [], None
    while not seen or token:
        page, token = Paging.read("2", token).cut("abcde", str)
        seen.append("".join(page))
    assert seen == ["ab", "cd", "e"]


@pytest.mark.parametrize(("limit", "token"), [("0", None), ("101", None), ("²", None), (None, "!"), (None, "_w")])
def test_bad_paging_is_refused(limit, token):
    with pytest.raises(Invalid):
        Paging.read(limit, token)
