"""Every page, item, event and step's payload stays within what AWS carries, at the limits that the manual states."""

import json
import random
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from poolkeeper.aws.bus import Bus, NotificationTopic
from poolkeeper.domain import limits
from poolkeeper.domain.errors import Finding, Invalid, OperationFailed, TooLarge, Violation
from poolkeeper.domain.fleet.campaign import Campaign, CampaignControl, Stage, Target
from poolkeeper.domain.ids import operation_id
from poolkeeper.domain.inventory.drift import Drift
from poolkeeper.domain.logs.collection import NodeLogs
from poolkeeper.domain.operation.operation import Child, Control, OperationEvent
from poolkeeper.domain.paging import Paging, fit_page
from poolkeeper.domain.plan.plan import Change, Plan, fitted
from poolkeeper.domain.plan.revisions import REVISIONS_KEPT
from poolkeeper.domain.rollout.engine import MAX_JOINING, MAX_MOVING
from poolkeeper.domain.rollout.journal import Blocker, HookCall
from poolkeeper.domain.views import Planned
from poolkeeper.runtime.http import Api
from poolkeeper.runtime.steps import RequestRefused, named_errors
from poolkeeper.services.execution.run import Outcome
from poolkeeper.services.fleet.campaign_admission import save_campaign
from poolkeeper.services.queries import drift, operations, records
from poolkeeper.services.queries.fleet import fleet_status, list_campaigns
from poolkeeper.services.queries.operations import OperationFilter
from poolkeeper.services.triggers.announce import announce
from poolkeeper.store.campaigns import has_room_to_finish
from poolkeeper.store.items import key_of
from poolkeeper.store.table import _encode
from tests.support.samples import operation, spec
from tests.support.workloads import budget, deployment

# AWS's own figures, so that a wrong value in `limits` fails here.
LAMBDA_REPLY, EVENT, CAUSE = 6 * 2**20, 256 * 1024, 32 * 1024
# These grow the most on their way into a reply.
COSTLY = '"\U0001f600'
dice = random.Random(1)


def noise(length):
    """Text that compresses as badly as ids do."""
    return dice.randbytes(length // 2).hex()


def reply_bytes(reply):
    return len(json.dumps({"statusCode": 200, "body": json.dumps(reply.wire())}))


def every_page(read, field):
    found, token = [], None
    while True:
        page = read(Paging.read(None, token))
        assert reply_bytes(page) < LAMBDA_REPLY
        found += getattr(page, field)
        if not (token := page.next_token):
            return found


def large_plan(characters):
    changes = [
        Change(field=f"f{n}", before=None, after=COSTLY * (characters // 200), effect="roll") for n in range(100)
    ]
    return Plan(id="plan", changes=changes)


def store_operation(world, number, finished=True, **fields):
    made = operation(spec(), spec()).model_copy(update={"id": f"{number:026}", **fields})
    if finished:
        made.end("Done", world.clock.timestamp())
    world.store.commit(made)
    return made


@pytest.mark.parametrize(
    "wanted",
    [OperationFilter("demo"), OperationFilter(), OperationFilter(type="update"), OperationFilter(status="PENDING")],
)
def test_large_operations_are_each_listed_once(world, wanted):
    made = [store_operation(world, n, finished=n % 3 == 0, plan=large_plan(80_000)) for n in range(15)]
    listed = every_page(lambda paging: operations.list_operations(world.context, wanted, paging), "operations")
    assert [one.id for one in listed] == [one.id for one in reversed(made) if wanted.matches(one)]
    assert all(one.plan == made[0].plan for one in listed)


def test_an_operation_that_an_earlier_release_stored_larger_than_a_reply_is_still_shown(world):
    made = store_operation(world, 1, plan=large_plan(800_000))
    assert reply_bytes(made.view()) > LAMBDA_REPLY
    [listed] = every_page(
        lambda paging: operations.list_operations(world.context, OperationFilter(), paging), "operations"
    )
    assert listed == operations.get_operation(world.context, "demo", made.id)
    assert [warning.code for warning in listed.plan.warnings] == ["PlanShortened"]


def test_a_plan_that_compresses_well_or_has_much_drift_is_shortened_too():
    drifted = [Drift(node_pool="web", resource=noise(40), field=noise(40), actual=noise(200)) for _ in range(5000)]
    for plan in (large_plan(800_000), Plan(id="plan", drift=drifted)):
        assert reply_bytes(fitted(plan)) < min(limits.PLAN_BYTES, reply_bytes(plan) // 2)


def test_the_longest_events_of_an_operation_and_its_children_are_each_listed_once(world):
    children = [store_operation(world, number) for number in range(2, 6)]
    parent = store_operation(world, 1, children=[Child(id=one.id, status="SUCCEEDED") for one in children])
    at = world.clock.timestamp()
    for one in (parent, *children):
        events = [OperationEvent(at=at, type=f"{n}", message=noise(9000), detail=COSTLY * 9000) for n in range(90)]
        world.store.table.write(world.store.log(one, events))
    listed = every_page(
        lambda paging: operations.list_operation_events(world.context, "demo", parent.id, paging, True), "events"
    )
    assert [event.type for event in listed] == [str(n) for n in range(90)] * 5
    assert max(map(reply_bytes, listed)) < limits.LOG_ENTRY_BYTES


def largest_spec(name="web"):
    """It has SPEC_BYTES, of which nearly all are doubled in a reply."""
    return spec().model_copy(update={"name": name, "pre_bootstrap_commands": ['"' * (limits.SPEC_BYTES // 2)]})


def test_the_largest_pools_and_their_status_are_each_listed_once(world):
    world.create("web", 1)
    first, names = world.store.pool("demo", "web"), [f"pool-{n:03}" for n in range(120)]
    for name in names:
        world.store.commit(first.model_copy(update={"spec": largest_spec(name), "version": 0}))
    pools = every_page(lambda paging: records.list_pools(world.context, None, paging), "node_pools")
    rows = every_page(lambda paging: fleet_status(world.context, None, {}, None, paging), "node_pools")
    assert [pool.name for pool in pools] == [row.node_pool for row in rows] == [*names, "web"]


def test_all_revisions_of_a_pool_with_the_longest_values_fit_a_reply(world):
    world.create("web", 1)
    for n in range(REVISIONS_KEPT + 1):
        tags = {f"{n}-{key}": "\U0001f600" * 20 for key in range(45)}
        world.do(
            "update", "web", tags=tags, labels={f"l{n}-{key}": "v" * 63 for key in range(100)}, reason=COSTLY * 250
        )
    listed = records.list_revisions(world.context, "demo", "web")
    assert len(listed.revisions) == REVISIONS_KEPT and reply_bytes(listed) < limits.PAGE_BYTES


def test_a_page_of_consoles_full_of_control_characters_ends_early():
    nodes = [NodeLogs(instance_id=f"i-{n:02}", status="FAILED", console_output="\x1b" * 65536) for n in range(20)]
    page, token = fit_page(nodes, lambda node: node.instance_id, None)
    assert sum(map(reply_bytes, page)) < LAMBDA_REPLY < sum(map(reply_bytes, nodes))
    assert Paging.read(None, token).after == page[-1].instance_id


def test_drift_for_which_a_reply_has_no_room_is_named_and_can_be_asked_for(world):
    names = [f"pool-{n}" for n in range(6)]
    world.do("create", nodePools={name: {"size": 1, "instanceType": "m5.large"} for name in names})

    def drift_of(context, cluster, pool, inventory):
        values = dict.fromkeys(("expected", "actual"), COSTLY * 20_000)
        return [Drift(node_pool=pool.name, resource="class", field="userData", **values)] * limits.DRIFT_PER_POOL

    with patch.object(drift, "drift_of", drift_of):
        whole, last = (drift.read_drift(world.context, "demo", pool) for pool in (None, names[-1]))
    assert reply_bytes(whole) < LAMBDA_REPLY
    assert sorted({one.node_pool for one in whole.drift} | whole.unchecked.keys()) == names
    assert names[-1] in whole.unchecked and (len(last.drift), last.unchecked) == (limits.DRIFT_PER_POOL, None)


def campaign_of(world, name_of):
    targets = [
        Target(cluster=name_of(n // 10), node_pool=name_of(n % 10), image="ami-0123456789abcdef0", release="v20261201")
        for n in range(limits.CAMPAIGN_TARGETS)
    ]
    now = world.clock.timestamp()
    stages = [Stage(name="all", targets=targets)]
    return Campaign(id=operation_id(now), plan_id="plan", requested_by="lead", created_at=now, stages=stages)


def test_the_largest_campaign_can_fail_everywhere_and_be_rolled_back(world):
    campaign, now = campaign_of(world, lambda n: f"payments-production-{n}"), world.clock.timestamp()
    assert has_room_to_finish(campaign)
    campaign.stages.append(campaign.stages[0].model_copy(update={"undoes": True}, deep=True))
    for target in (target for stage in campaign.stages for target in stage.targets):
        target.operation_id = operation_id(now)
        target.show("FAILED", noise(60) + COSTLY * 200)
    campaign.controls = [
        CampaignControl(at=now, action="pause", by="lead", reason=noise(500), detail=noise(500)) for _ in range(50)
    ]
    campaign.warnings = [Finding(code="UntriedRelease", message=noise(200)) for _ in range(300)]
    assert reply_bytes(campaign.view()) < LAMBDA_REPLY
    save_campaign(world.context, campaign)
    stored = world.context.require_campaign(campaign.id)
    assert [[(one.status, one.operation_id) for one in stage.targets] for stage in stored.stages] == [
        [(one.status, one.operation_id) for one in stage.targets] for stage in campaign.stages
    ]
    assert stored.stages[0].targets[0].reason == campaign.stages[0].targets[0].reason
    assert len(every_page(lambda paging: list_campaigns(world.context, paging), "campaigns")) == 1


def test_a_campaign_that_would_outgrow_its_item_is_refused_before_it_begins(world, fleet):
    assert not has_room_to_finish(campaign_of(world, lambda n: noise(62)))
    fleet.publish()
    with patch.object(limits, "ITEM_BYTES", 1000), pytest.raises(Invalid, match="split it into two"):
        fleet.launch([{"name": "all", "clusters": {"env": "dev"}}], dry_run=True)


def fullest_operation(world):
    def pool():
        return spec().model_copy(update={"pre_bootstrap_commands": [noise(limits.SPEC_BYTES)]})

    made, now = operation(pool(), pool()), world.clock.timestamp()
    journal = made.journal
    journal.record_launch("eu-west-1a", [noise(19) for _ in range(MAX_JOINING)], 1)
    for _ in range(MAX_MOVING):
        journal.record_choice(instance := noise(19), noise(50), "eu-west-1a", None, 1)
        blockers = [Blocker(node=noise(50), pod=noise(100), reason=noise(300), remedy="Wait") for _ in range(3)]
        journal.retirements[instance].blockers = blockers
    for instance in [*journal.joining, *journal.retirements]:
        for name in "abcde":
            journal.hooks[noise(20)] = HookCall(
                name=name, at="node-ready", node=instance, instance_id=instance, deadline=now
            )
    made.force_pods, made.skip_nodes = ([noise(90) for _ in range(limits.NAMED_ITEMS)] for _ in range(2))
    made.controls = [
        Control(at=now, action="resume", by=noise(200), reason=noise(500), detail=noise(1000)) for _ in range(20)
    ]
    made.plan.changes = [Change(field="files", before=noise(60_000), after=noise(60_000), effect="roll")]
    made.blocked_by = [one for retirement in journal.retirements.values() for one in retirement.blockers][:50]
    return made


def test_an_operation_that_outgrows_its_item_loses_only_text(world):
    made = fullest_operation(world)
    world.store.commit(made)
    stored = world.read(made)
    assert [warning.code for warning in stored.plan.warnings] == ["PlanShortened"]
    assert (stored.work, stored.force_pods, stored.skip_nodes) == (made.work, made.force_pods, made.skip_nodes)
    assert (stored.journal.hooks, stored.journal.joining) == (made.journal.hooks, made.journal.joining)
    assert all(stored.journal.retirements[instance].blockers for instance in made.journal.retirements)
    assert reply_bytes(made.view()) < LAMBDA_REPLY


def test_what_cannot_be_stored_is_refused_with_its_size(world):
    cluster = world.store.cluster("demo")
    cluster.status_message = noise(1_000_000)
    with pytest.raises(
        TooLarge, match=r"The cluster takes [\d,]+ bytes to store, compressed, and the limit is 400,000"
    ):
        world.store.commit(cluster)
    batch = [operation(spec(), spec()).model_copy(update={"id": f"{n}", "reason": noise(400_000)}) for n in range(15)]
    with pytest.raises(TooLarge, match="Send fewer pools at once"):
        world.store.commit(*batch)


def test_the_event_and_the_notification_of_the_fullest_operation_are_carried(world):
    sent = {}
    client = SimpleNamespace(
        put_events=lambda **call: sent.update(call) or {}, publish=lambda **call: sent.update(call)
    )
    clients, made = SimpleNamespace(get=lambda service: client), fullest_operation(world)
    made.show(COSTLY * 200_000, paused=True)
    world.store.commit(made)
    context = SimpleNamespace(bus=Bus(clients, "bus"), topic=NotificationTopic(clients, "topic"))
    announce(context, "change-1", {"NewImage": _encode(world.store.table.get(key_of(made)))})
    [entry] = sent["Entries"]
    assert len(json.dumps(entry)) < EVENT and len(sent["Message"].encode()) < EVENT
    detail = json.loads(entry["Detail"])
    assert (detail["id"], detail["status"], detail["changeId"], detail["abridged"]) == (
        made.id,
        "PAUSED",
        "change-1",
        True,
    )


def test_what_a_step_answers_or_raises_reaches_its_state_machine_whole():
    long = COSTLY * 100_000
    assert len(json.dumps(Outcome(next="finished", message=long).wire())) < CAUSE
    with pytest.raises(RequestRefused) as refused, named_errors():
        raise Invalid([Violation(field=long, message=long)] * limits.VIOLATIONS)
    assert json.loads(str(refused.value))["violations"]
    for error in (OperationFailed(long), KeyError(long)):
        with pytest.raises(OperationFailed) as failed, named_errors():
            raise error
        assert max(len(json.dumps({"errorMessage": str(one.value)})) for one in (refused, failed)) < CAUSE


def test_a_reply_that_lambda_would_drop_says_so():
    api = Api()
    api.route("GET", "/large", {200: Planned})(lambda call: Planned(plan=large_plan(800_000)))
    reply = api.resolve({"httpMethod": "GET", "path": "/large", "requestContext": {}}, None)
    assert (reply["statusCode"], json.loads(reply["body"])["code"]) == (500, "ReplyTooLarge")


@pytest.fixture
def blocked_roll(world):
    world.create("web", 1)
    world.deploy(deployment("ledger", 1), budget("ledger", minAvailable=1))
    return world.do("update", "web", image="ami-2", options={"drain": {"timeout": 30}}, expect="PAUSED")


@pytest.mark.parametrize("length", [20, 90])
def test_forced_pods_do_not_pile_up_and_the_newest_are_kept(world, blocked_roll, length):
    for _ in range(12):
        named = [f"shop/{noise(length - 5)}" for _ in range(limits.NAMED_ITEMS)]
        world.resume(blocked_roll, forcePods=named)
        assert sorted(world.finish(blocked_roll, "PAUSED").force_pods) == sorted(named)
    assert len(world.events(blocked_roll, "ForcedPodsDropped")) == 11
    world.resume(blocked_roll, forcePods=[f"default/{world.kube.pods_of('ledger')[0]['metadata']['name']}"])
    assert len(world.finish(blocked_roll).force_pods) == limits.NAMED_ITEMS


def test_more_names_than_an_operation_keeps_are_refused(world, blocked_roll):
    with pytest.raises(Invalid, match=r"forcePods: they are more than the 500 names, or 48 KiB"):
        world.resume(blocked_roll, forcePods=[f"shop/{noise(300)}" for _ in range(limits.NAMED_ITEMS)])
    record = world.read(blocked_roll)
    record.journal.size, record.skip_nodes = 5000, [noise(20) for _ in range(limits.NAMED_ITEMS)]
    world.store.commit(record)
    with pytest.raises(Invalid, match="skipNodes: with those of earlier resumes"):
        world.resume(blocked_roll, skipNodes=["one-more"])
