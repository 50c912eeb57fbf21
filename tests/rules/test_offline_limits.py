"""The offline check and the server draw the line for tags and user data at the same place."""

import pytest

from poolkeeper.domain.document.document import check_document
from poolkeeper.domain.errors import Invalid
from poolkeeper.stacks.limits import check_limits
from tests.support.samples import FOUNDATION, spec

ELASTIC = {"enabled": True, "minSize": 1, "maxSize": 3}
TAINTS = [{"key": "gpu", "effect": "NoSchedule"}, {"key": "gpu", "effect": "NoExecute"}]


def offline(**pool):
    try:
        check_document({"name": "demo", "nodePools": {"web": pool}})
    except Invalid as refusal:
        return [(one.field.removeprefix("nodePools.web."), one.message) for one in refusal.violations]
    return []


def on_the_server(**pool):
    return [(one.field, one.message) for one in check_limits(spec(**pool), FOUNDATION)]


@pytest.mark.parametrize(
    ("most", "pool"),
    [
        (45, {}),
        (46, {"tags": {"Name": "mine"}}),
        (41, {"kind": "managed"}),
        (42, {"autoscaling": ELASTIC}),
        (39, {"autoscaling": ELASTIC, "labels": {"a": "1", "b": "2"}, "taints": TAINTS}),
        (45, {"autoscaling": ELASTIC | {"builtIn": {}}, "labels": {"a": "1"}}),
    ],
)
def test_both_take_the_same_number_of_tags(most, pool):
    def with_tags(count):
        given = pool.get("tags", {})
        return pool | {"tags": given | {f"k{n}": "v" for n in range(count - len(given))}}

    assert offline(**with_tags(most)) == on_the_server(**with_tags(most)) == []
    assert offline(**with_tags(most + 1)) == on_the_server(**with_tags(most + 1)) != []


def test_both_refuse_commands_that_are_longer_than_user_data():
    pool = {"preBootstrapCommands": ["x" * 9000] * 2}
    for [(field, message)] in (offline(**pool), on_the_server(**pool)):
        assert field == "preBootstrapCommands" and "EC2 allows 16 KiB; put long scripts in files" in message


@pytest.mark.parametrize("space", ["\u00a0", "\u3000", "\u202f"])
def test_a_tag_may_have_any_unicode_space(world, space):
    tags = {f"cost{space}centre": f"a{space}b"}
    assert offline(tags=tags) == []
    world.create("web", 1, tags=tags)
    assert tags.items() <= world.machines("web")[0].tags.items()


@pytest.mark.parametrize("character", ["\n", "\x7f", "\u200b"])
def test_an_invisible_character_in_a_tag_is_named(character):
    [(_, message)] = offline(tags={"team": f"a{character}b"})
    assert message.endswith(f"U+{ord(character):04X}")
