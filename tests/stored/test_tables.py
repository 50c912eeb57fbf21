"""What earlier releases stored opens whole."""

import base64
import json
import re
import zlib
from pathlib import Path

import pytest

from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.errors import Transient
from poolkeeper.domain.operation.cluster import (
    AddonsState,
    ClusterTask,
    EksctlStacksState,
    LoadBalancersState,
    ManifestsState,
    ServiceAccountsState,
    VersionState,
)
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.operation.parent import TaskParent
from poolkeeper.domain.operation.pool import Growth, PoolOperation, Withdrawal
from poolkeeper.domain.paging import Paging
from poolkeeper.domain.plan.plan import plan_id
from poolkeeper.services.documents.planner import base_of
from poolkeeper.services.execution.control import cancel_operation
from poolkeeper.services.execution.fleet_pause import describe_fleet
from poolkeeper.services.queries import operations, records
from poolkeeper.services.queries.records import list_decisions, list_service_accounts
from poolkeeper.store import items
from poolkeeper.store.migration import migrate_payloads, migrate_record
from poolkeeper.store.table import Write, decode
from tests.fakes.world import FakeContext

SNAPSHOTS = Path(__file__).with_name("snapshots")
TABLES = sorted(SNAPSHOTS.glob("*/*.jsonl"))
RELEASED = [table for table in TABLES if table.parent.name == "format-1"]
NEW_FIELDS = {"accept", "deletionProtection", "health", "jobTimeout", "labels", "maintenanceWindows", "successorFirst"}
MODELS = {"CLUSTER#.* CLUSTER": Cluster, "CLUSTER#.* POOL#.*": Pool, "OPERATIONS#.*": Operation}


def name_of(table):
    return f"{table.parent.name}/{table.stem}"


def opened(table):
    context = FakeContext()
    for item in (decode(json.loads(line)) for line in table.read_text().splitlines()):
        context.store.table.write([Write("Put", (item["pk"], item["sk"]), item)])
    return context


def released(scene):
    return opened(SNAPSHOTS / "format-1" / f"{scene}.jsonl")


def stored_records(context):
    for key, item in list(context.store.table.items.items()):
        if model := next((model for keys, model in MODELS.items() if re.fullmatch(keys, " ".join(key))), None):
            yield model, item


def in_flight(context, shape):
    found = (context.store.operation(*key) for key in context.store.unfinished_operations())
    return [operation for operation in found if isinstance(operation, shape)]


def holds(now, then):
    if isinstance(then, dict):
        return all(value is None or (key in now and holds(now[key], value)) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def answer(context, path):
    """None for what the table alone does not answer."""
    match path.strip("/").split("/")[1:]:
        case ["fleet"]:
            return describe_fleet(context)
        case ["nodepools"]:
            return records.list_pools(context, None, Paging())
        case ["clusters"]:
            return records.list_clusters(context, Paging())
        case ["clusters", cluster, "serviceaccounts"]:
            return list_service_accounts(context, cluster, Paging())
        case ["clusters", cluster, "operations"]:
            return operations.list_operations(context, operations.OperationFilter(cluster), Paging())
        case ["clusters", cluster, "operations", operation, "events"]:
            return operations.list_operation_events(context, cluster, operation, Paging())
        case ["clusters", cluster, "nodepools", pool, "decisions"]:
            return list_decisions(context, cluster, pool, Paging())
    return None


def without_new_fields(reply, earlier):
    """A later release may add fields to a reply, and only those that are listed here."""
    if isinstance(reply, list) and isinstance(earlier, list) and len(reply) == len(earlier):
        return list(map(without_new_fields, reply, earlier))
    if isinstance(reply, dict) and isinstance(earlier, dict):
        kept = (key for key in reply if key in earlier or key not in NEW_FIELDS)
        return {key: without_new_fields(reply[key], earlier.get(key)) for key in kept}
    return reply


@pytest.mark.parametrize("table", TABLES, ids=name_of)
def test_the_api_reads_a_table_as_its_release_did_before_and_after_it_is_written_again(table):
    context, replies = opened(table), json.loads(table.with_suffix(".replies.json").read_text())
    for _ in ("as it was stored", "as this release stores it"):
        compared = {path: found.wire() for path in replies if (found := answer(context, path))}
        assert len(compared) > 4
        assert {path: without_new_fields(found, replies[path]) for path, found in compared.items()} == {
            path: replies[path] for path in compared
        }
        for model, item in stored_records(context):
            context.store.commit(items.read(model, item))
    assert {item["format"] for _, item in stored_records(context)} == {items.FORMAT}


@pytest.mark.parametrize("table", RELEASED, ids=name_of)
def test_the_migration_leaves_no_key_that_a_model_would_silently_drop(table):
    for model, item in stored_records(opened(table)):
        migrated = json.loads(migrate_record(model, item["doc"])[0])
        assert holds(items.read(model, item).wire(), migrated), migrated


def test_a_drain_goes_on_in_the_same_stage_and_can_be_cancelled():
    context = released("rollout")
    [roll] = in_flight(context, PoolOperation)
    [retirement] = roll.journal.retirements.values()
    assert (roll.cause, retirement.stage, retirement.targets, retirement.under_way) == ("roll", "move_pods", [], True)
    journal = cancel_operation(context, "demo", roll.id, True, "test").journal
    assert (journal.net, [found.returning for found in journal.retirements.values()]) == (1, [True])


def test_a_rollback_goes_on_backwards():
    [back] = in_flight(released("rollback"), PoolOperation)
    assert (back.cause, back.abort.status, back.cleanup, back.epoch, back.began) == (
        "rollback",
        "FAILED",
        "full",
        1,
        True,
    )


def test_a_growth_remembers_its_nodes_and_what_it_told_its_holder():
    growth, holder = in_flight(released("growth"), PoolOperation)
    launched = sorted(growth.journal.joining)
    assert launched and growth.unlocked == Growth(holder=holder.id, launched=launched, told_holder=len(launched))


def test_an_evacuation_remembers_its_notice_and_its_heartbeat():
    found = {o.unlocked.notice: o for o in in_flight(released("evacuation"), PoolOperation) if o.unlocked}
    assert found["termination"].unlocked.heartbeat_at > 0 == found["interruption"].unlocked.heartbeat_at
    assert all(list(o.journal.retirements) == [o.unlocked.instance] for o in found.values())


@pytest.mark.parametrize(
    ("scene", "remembers"),
    [
        ("addons", lambda task: list(task.state_as(AddonsState).update_ids) == ["kube-proxy"]),
        ("version", lambda task: task.state_as(VersionState).update_id),
        ("manifests", lambda task: task.has_document_access and task.state_as(ManifestsState).passes_done == 2),
        ("prune", lambda task: list(task.waiting_since) == ["deletion stage 1"]),
        ("service-accounts", lambda task: (state := task.state_as(ServiceAccountsState)).begun and state.provider_arn),
        ("load-balancers", lambda task: task.state_as(LoadBalancersState).controllers_act),
        ("load-balancers", lambda task: list(task.waiting_since) == ["controllers"]),
        ("eksctl-stacks", lambda task: task.state_as(EksctlStacksState).gone),
    ],
)
def test_a_cluster_task_remembers_how_far_it_came(scene, remembers):
    [task] = in_flight(released(f"cluster-task-{scene}"), ClusterTask)
    assert remembers(task)


def test_an_apply_keeps_its_tasks_and_what_its_cluster_has_been_given():
    context = released("apply")
    [parent], cluster = in_flight(context, TaskParent), context.store.cluster("demo")
    assert context.store.payloads("demo", parent.id).keys() == {task.key for task in parent.tasks}
    applied = cluster.applied
    assert applied.manifests and applied.service_accounts and applied.addons and applied.document_role_arn
    assert {"document-access", "oidc-provider"} < cluster.extra_stacks.keys()
    assert [found.rolls_children_back for found in in_flight(released("apply-cancelled"), TaskParent)] == [True]


def test_a_task_that_was_planned_against_an_adopted_pool_still_finds_it_unchanged():
    context = released("kinds")
    pool = next(pool for pool in context.store.pools("demo", None, 100).found if pool.spec.adopted)
    then = json.loads(context.store.table.get(items.pool_key("demo", pool.name))["doc"])["spec"]
    covered = {key: value for key, value in then.items() if key != "size"}
    if not then["autoscaling"]["enabled"]:
        del covered["autoscaling"]
    planned = {f"update/{pool.name}": {"spec": then, "base": plan_id(covered)}, "update/other": {"base": "stale"}}
    payloads = migrate_payloads(planned, lambda name: pool)
    assert payloads[f"update/{pool.name}"] == {"spec": pool.spec.wire(), "base": base_of(pool)}
    assert payloads["update/other"] == {"base": "stale"}


def edited(scene, unlocked, edit):
    """For the moments that are too short to take a snapshot of. The edits write what the release writes there."""
    context = released(scene)
    found = next(found for found in in_flight(context, PoolOperation) if bool(found.unlocked) == unlocked)
    item = dict(context.store.table.get(items.operation_key("demo", found.id)))
    edit(doc := json.loads(item.pop("doc")))
    return items.read(Operation, item | {"zippedDoc": base64.b64encode(zlib.compress(json.dumps(doc).encode()))})


def test_a_stack_that_was_being_made_again_keeps_its_count():
    memo = {"retries of a": 1, "remaking a": True}
    journal = edited("rollout", False, lambda doc: doc["memo"].update(memo)).stack_journal
    assert (journal.retries, journal.remaking) == ({"a": 1}, ["a"])


@pytest.mark.parametrize(("given_up", "cleanup"), [(1, "marks-only"), (3, "record-only"), (5, "left-to-sweeper")])
def test_a_count_of_failed_clean_ups_becomes_a_level(given_up, cleanup):
    assert edited("rollback", False, lambda doc: doc.update(givenUp=given_up)).cleanup == cleanup


def test_a_launch_in_an_adopted_group_keeps_the_members_that_were_there_before():
    requests = {"desired": "3", "known": "i-1 i-2"}
    pending = {"token": "t", "group": "g", "zone": "z", "count": 1, "turn": 2, "requests": requests}
    found = edited("rollout", False, lambda doc: doc["journal"].update(pendingLaunch=pending)).journal.pending_launch
    assert (found.epoch, found.requests, found.raised.desired, found.raised.earlier_members) == (
        2,
        {},
        3,
        ["i-1", "i-2"],
    )


def test_a_withdrawal_remembers_that_the_suspension_is_its_own():
    def withdraw(doc):
        doc["work"]["aside"], doc["memo"] = {"job": "withdraw"}, {"launching": True}

    assert edited("growth", True, withdraw).unlocked == Withdrawal(suspends_launches=True)


def test_a_growth_that_is_rolled_back_remembers_which_nodes_it_has_ended():
    assert edited("growth", True, lambda doc: doc["memo"].update(ended=["i-1"])).journal.is_ending("i-1")


def test_an_item_of_a_later_format_is_refused_and_tried_again():
    with pytest.raises(Transient, match="from a later release"):
        items.read(Pool, {"format": items.FORMAT + 1})
