"""The order of a document's tasks, and what a document means by leaving a field out."""

import pytest

from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.plan.tasks import Proposal, Task, TaskTree, due_tasks
from poolkeeper.domain.pool.requests import ClusterDefaults, PoolRequest
from poolkeeper.domain.resolve.defaults import as_declared
from tests.support.samples import spec


def on(kind, *pools):
    return [Proposal(kind, "", node_pool=pool) for pool in pools]


def rounds(tree, failing=()):
    """The keys that start together, in turn, and the keys that are skipped."""
    tasks, started = [Task(**dict(task)) for task in tree.tasks], []
    while due := due_tasks(tasks):
        started.append([task.key for task in due])
        for task in due:
            task.status = "FAILED" if task.key in failing else "SUCCEEDED"
    assert all(task.ended for task in tasks)
    return started, [task.key for task in tasks if task.status == "SKIPPED"]


def document():
    tree = TaskTree()
    tree.stage([Proposal("control-plane", ""), Proposal("register", "")], at_once=1, vital=True)
    tree.stage([*on("create", "a", "b"), *on("repair", "c")])
    tree.stage(on("update", "c", "d"), at_once=1)
    tree.gate()
    tree.stage(on("delete", "e"), at_once=1)
    return tree


def test_new_pools_start_together_rolls_take_turns_and_removals_come_last():
    expected = [["control-plane"], ["register"], ["create/a", "create/b", "repair/c"], ["update/c"], ["update/d"]]
    assert rounds(document()) == ([*expected, ["delete/e"]], [])


@pytest.mark.parametrize(
    ("failing", "skipped"),
    [
        ("create/a", ["delete/e"]),
        ("update/c", ["delete/e"]),
        ("repair/c", ["update/c", "delete/e"]),
        ("control-plane", ["register", "create/a", "create/b", "repair/c", "update/c", "update/d", "delete/e"]),
    ],
)
def test_a_failure_skips_only_what_needs_it_and_every_removal(failing, skipped):
    assert rounds(document(), [failing])[1] == skipped


def test_no_more_pools_roll_at_once_than_are_allowed():
    tree = TaskTree()
    tree.stage(on("update", "a", "b", "c"), at_once=2)
    tree.stage([Proposal("manifests", "")])
    assert rounds(tree)[0] == [["update/a", "update/b"], ["update/c"], ["manifests"]]


def declared(live, defaults=None, **fields):
    asked = PoolRequest.model_validate({"instanceType": "m5.large", **fields})
    return as_declared(asked, ClusterDefaults.model_validate(defaults or {}), live, image_gib=20)


def test_what_a_document_leaves_out_returns_to_the_clusters_default_or_to_nothing():
    live = spec(labels={"a": "b"}, volumeSize=200, maxPods=20)
    body, base = declared(live, {"tags": {"cost": "1"}}, size=2)
    assert (body["labels"], body["tags"], base.volume_size, body["maxPods"]) == ({}, {"cost": "1"}, 50, 0)


def test_a_document_moves_neither_the_image_nor_an_autoscaled_size_by_default():
    body, base = declared(spec(size=7), {"image": "latest"}, size=2, autoscaling={"enabled": True, "maxSize": 9})
    assert ("image" in body, "size" in body, base.size) == (False, False, 7)


def test_a_document_says_as_much_of_a_live_pool_as_of_a_new_one():
    with pytest.raises(Invalid, match="size"):
        declared(spec())
