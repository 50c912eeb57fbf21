"""A pool remembers its configurations, returns to one, and can be protected from deletion."""

import pytest

from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.services.clusters.registration import forget_cluster
from poolkeeper.services.queries.records import list_revisions

SMALL = {"size": 1, "instanceType": "m5.large"}


def history(world):
    return list_revisions(world.context, "demo", "web").revisions


def spec(world):
    return world.store.pool("demo", "web").spec


def test_each_change_that_stays_is_a_revision_with_who_why_and_what(world):
    world.create("web", 2)
    update = world.do("update", "web", image="ami-2", reason="Kernel patch")
    world.do("scale", "web", size=3)
    world.groups.images["ami-9"] = "never-joins"
    world.do("update", "web", image="ami-9", expect="FAILED")
    newest, first = history(world)
    assert (newest.revision, newest.reason, newest.requested_by, newest.operation_id) == (
        2,
        "Kernel patch",
        "test",
        update.id,
    )
    assert [(change.field, change.before, change.after) for change in newest.changes] == [("image", "ami-1", "ami-2")]
    assert (first.revision, first.requested_by) == (1, "test")


def test_a_rollback_restores_every_field_and_leaves_the_size(world):
    world.create("web", 2, labels={"a": "1"}, maxPods=20)
    before = spec(world)
    later = {"labels": {"b": "2"}, "keyName": "ops", "volumeSize": 80, "capacityType": "spot", "maxPods": 0}
    world.do("update", "web", image="ami-2", deletionProtection=True, **later)
    world.do("scale", "web", size=3)
    assert world.do("rollback", "web").type == "rollback"
    assert spec(world) == before.holding(3).model_copy(update={"deletion_protection": True})
    assert (world.images("web"), [one.revision for one in history(world)]) == (["ami-1"] * 3, [3, 2, 1])
    world.do("rollback", "web")
    assert world.images("web") == ["ami-2"] * 3


def test_earlier_bounds_are_widened_and_end_no_node(world):
    world.create("web", 1, autoscaling={"enabled": True, "minSize": 1, "maxSize": 2})
    world.do("update", "web", autoscaling={"maxSize": 9}, labels={"a": "1"})
    world.do("scale", "web", size=4)
    names, rollback = world.names(), world.do("rollback", "web", revision=1)
    assert (world.names(), spec(world).bounds, [w.code for w in rollback.plan.warnings][-1]) == (
        names,
        (1, 4),
        "BoundsWidened",
    )


def test_a_pool_from_before_revisions_starts_with_one(world):
    world.create("web", 1)
    pool = world.store.pool("demo", "web")
    pool.last_revision = 0
    world.store.commit(pool)
    assert [(one.revision, one.requested_by) for one in history(world)] == [(1, None)]
    with pytest.raises(Conflict, match="only the configuration"):
        world.plan("rollback", "web")
    world.do("update", "web", image="ami-2")
    world.do("rollback", "web")
    assert world.images("web") == ["ami-1"]


def test_twenty_are_kept_and_they_go_with_their_pool(world):
    world.create("web", 1)
    for number in range(22):
        world.do("update", "web", labels={"n": str(number)})
    assert [one.revision for one in history(world)] == list(range(23, 3, -1))
    with pytest.raises(Invalid, match="has 4 to 23"):
        world.plan("rollback", "web", revision=3)
    world.do("delete", "web")
    assert [key for key in world.store.table.items if key[0].startswith("REVISIONS")] == []


def test_a_cancelled_roll_says_how_to_go_back_and_that_works(world):
    world.create("web", 3)
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: world.read(roll).journal.retired)
    message = world.finish(world.cancel(roll), "CANCELLED").status_message
    assert message.endswith("poolkeeper pool rollback demo web") and "surge" not in message
    world.do("rollback", "web")
    assert world.images("web") == ["ami-1"] * 3


@pytest.mark.parametrize(
    ("action", "pool", "body"),
    [
        ("delete", "web", {}),
        ("prune", None, {"name": "demo", "nodePools": {}, "prune": True}),
        ("decommission", None, {"confirm": "demo"}),
    ],
)
def test_a_protected_pool_is_deleted_by_no_request(world, action, pool, body):
    world.context.settings = world.context.settings.model_copy(update={"decommission_clusters": True})
    world.create("web", 1, deletionProtection=True)
    with pytest.raises(Conflict) as refusal:
        world.start(action, pool, **body)
    assert refusal.value.code == "DeletionProtected"
    assert world.do("update", "web", deletionProtection=False).plan.nodes_to_replace == 0
    world.do("delete", "web")


def test_a_pool_that_is_protected_after_a_prune_was_planned_stays(world):
    world.create("old", 1)
    prune = world.start("prune", name="demo", nodePools={"new": SMALL}, prune=True)
    world.do("update", "old", deletionProtection=True)
    assert "deletion protection" in world.finish(prune, "FAILED").status_message
    world.assert_tidy("old", 1)


def test_a_protected_cluster_is_neither_forgotten_nor_decommissioned(world):
    world.context.settings = world.context.settings.model_copy(update={"decommission_clusters": True})
    world.store.commit(world.store.cluster("demo").model_copy(update={"deletion_protection": True}))
    for request in (lambda: forget_cluster(world.context, "demo"), lambda: world.start("decommission", confirm="demo")):
        with pytest.raises(Conflict, match="Cluster demo has deletion protection"):
            request()
