"""The fakes behave as the sandbox does. Each test runs on both, through the same adapters."""

import uuid
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import pytest
import urllib3
import yaml

from poolkeeper.aws.account import Account
from poolkeeper.aws.workflows import Workflows
from poolkeeper.domain.clock import Clock
from poolkeeper.domain.errors import WriteConflict
from poolkeeper.domain.inventory.workloads import Marks
from poolkeeper.kube.api import KubeApi
from poolkeeper.kube.cluster import Kube
from poolkeeper.store.slots import free_slot, take_slot
from poolkeeper.store.table import Table, Write
from tests.fakes.world import World
from tests.support.box import ELASTIC
from tests.support.kube import path_of
from tests.support.waiting import until
from tests.support.workloads import HOST, ZONE, apart, budget, daemon_set, deployment, job, stateful_set


class OnFakes:
    def __init__(self):
        self.world = world = World()
        self.aws, self.kube, self.table = world.aws, world.context.kube(None), world.store.table
        self.apply, self.until = world.kube.apply, lambda condition: world.until(condition, 600)

    def pool(self, size):
        self.world.create("web", size, autoscaling=ELASTIC)
        self.group = self.world.group("web").name


class InSandbox:
    def __init__(self, box):
        self.box, self.until = box, until
        clients = SimpleNamespace(get=lambda service, once=False: box.aws(service), region=box.info["region"])
        self.aws, self.kube = Account(clients, ""), Kube(KubeApi(self._send, lambda: ""))

    @cached_property
    def table(self):
        declared = yaml.load(Path("template.yaml").read_text(), yaml.CBaseLoader)["Resources"]["Table"]["Properties"]
        layout = ("BillingMode", "AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes")
        dynamodb, name = self.box.aws("dynamodb"), f"contract-{uuid.uuid4().hex}"
        dynamodb.create_table(TableName=name, **{key: declared[key] for key in layout})
        return Table(dynamodb, name, Clock())

    def pool(self, size):
        self.group = self.box.group(self.box.create("web", size, autoscaling=ELASTIC))["AutoScalingGroupName"]

    def apply(self, *things):
        for thing in things:
            self.box.kube.call("POST", path_of(f"{thing['kind'].lower()}s"), thing)

    def _send(self, method, path, body, content_type, token):
        reply = urllib3.request(method, self.box.kube.url + path, body=body, headers={"Content-Type": content_type})
        return reply.status, reply.data


@pytest.fixture(params=["fakes", "sandbox"])
def side(request):
    return OnFakes() if request.param == "fakes" else InSandbox(request.getfixturevalue("box"))


def pods(side, app):
    return sorted(side.kube.pods_labelled(f"app={app}"), key=lambda pod: pod.name)


def ready(side, app, count):
    side.until(lambda: sum(pod.ready and pod.gone_by is None for pod in pods(side, app)) == count)
    return [pod for pod in pods(side, app) if pod.ready and pod.gone_by is None]


def test_a_transaction_is_all_or_nothing_and_a_query_pages(side):
    table = side.table
    for name in "abc":
        table.write([Write("Put", ("p", f"x#{name}"), {"revision": 1, "activePk": "on", "activeSk": name})])
    stale = Write("Put", ("p", "x#a"), {"revision": 3}, condition="revision = :r", values={":r": 2})
    with pytest.raises(WriteConflict):
        table.write([Write("Delete", ("p", "x#b")), stale])
    with pytest.raises(WriteConflict):
        table.write([Write("Put", ("p", "x#c"), {}, condition="attribute_not_exists(pk)")])

    def page(partition, **asked):
        found, after = table.query(partition, limit=2, **asked)
        return "".join(item["activeSk"] for item in found), after

    assert [page("p", prefix="x#"), page("p", prefix="x#", after="b")] == [("ab", "b"), ("c", None)]
    assert page("on", index="active", descending=True) == ("cb", "b")
    assert table.get_many([("p", f"x#{name}") for name in (*range(120), "c")]).keys() == {("p", "x#c")}
    cluster = SimpleNamespace(account="1", region="r")
    assert [take_slot(table, cluster, name, 2) for name in "abac"] == [True, True, True, False]
    free_slot(table, cluster, "a")
    assert take_slot(table, cluster, "c", 2)


def test_a_group_launches_once_for_a_token_and_keeps_to_its_bounds(side):
    side.pool(1)
    name, groups = side.group, side.aws.groups

    def group():
        return groups.describe([name])[name]

    [first] = group().members
    assert "min" in groups.terminate(first.id, decrement=True)
    reply, again = (groups.launch(name, first.zone, 1, "token") for _ in range(2))
    [new] = reply.instances
    assert (reply.state, reply.why, again, group().desired) == ("done", None, reply, 2)
    assert groups.launch(name, first.zone, 9, "too many").state == "refused"
    side.until(lambda: [node.ready for node in side.kube.nodes()] == [True, True])
    assert (
        {node.instance_id for node in side.kube.nodes()}
        == {first.id, new}
        == side.aws.instances.of_groups([name]).keys()
    )

    # A protected instance survives a lower desired capacity, and the hook holds the other until it is let go.
    groups.protect(name, [first.id], True)
    groups.set_desired(name, 1)
    side.until(lambda: [member.id for member in group().members if member.ending] in ([new], []) and group().live == 1)
    groups.let_end(name, new)
    side.until(lambda: [member.id for member in group().members] == [first.id])
    side.until(lambda: [node.instance_id for node in side.kube.nodes()] == [first.id])

    groups.protect(name, [first.id], False)
    assert groups.terminate(first.id, decrement=False) is None
    side.until(lambda: any(member.id != first.id for member in group().members))
    assert group().desired == 1


def test_waking_a_closed_token_is_no_error(shared_box):
    api = shared_box.aws("stepfunctions")
    with pytest.raises(api.exceptions.InvalidToken):
        api.send_task_success(taskToken="closed", output="{}")
    assert Workflows({"stepfunctions": api}).wake("closed") is None


class TestOnOnePoolOfTwoNodes:
    @pytest.fixture(scope="class")
    @classmethod
    def in_sandbox(cls, shared_box):
        side = InSandbox(shared_box)
        try:
            side.pool(2)
            yield side
        finally:
            shared_box.reset()

    @pytest.fixture(params=["fakes", "sandbox"])
    def side(self, request):
        if request.param == "fakes":
            (side := OnFakes()).pool(2)
            yield side
        else:
            yield (side := request.getfixturevalue("in_sandbox"))
            side.box.kube.clear()
            for node in side.kube.nodes():
                side.kube.mark(node.name, Marks())

    def test_a_stack_tells_which_token_made_it(self, side):
        stacks = side.aws.stacks
        stack = stacks.describe(side.group)
        newest, *_, oldest = (event for event in stacks.events(stack.id) if event.of_stack)
        assert (stack.status, newest.status, oldest.status) == (
            "UPDATE_COMPLETE",
            "UPDATE_COMPLETE",
            "CREATE_IN_PROGRESS",
        )
        assert "-settle-" in newest.token and "-deploy-" in oldest.token
        assert stacks.template(stack.id)["Resources"]["Group"]["Properties"]["MinSize"] == "1"
        assert (stacks.describe("no-such-stack"), stacks.change_set(stack.id, "no-such-change")) == (None, None)

    def test_an_eviction_heeds_budgets_and_the_scheduler_heeds_cordons_and_anti_affinity(self, side):
        kube = side.kube
        side.apply(deployment("shop", 2, affinity=apart("shop")), budget("shop", maxUnavailable=1), daemon_set("agent"))
        (first, second), _ = ready(side, "shop", 2), ready(side, "agent", 2)
        side.until(lambda: [(b.allowed, b.healthy, b.required, b.expected) for b in kube.budgets()] == [(1, 2, 1, 2)])
        assert (first.owner.kind, first.node != second.node, "pod-template-hash" in first.labels) == (
            "ReplicaSet",
            True,
            True,
        )

        kube.mark(first.node, Marks(cordon=True, steer_away=True))
        assert (kube.node(first.node).cordoned, kube.node(first.node).marks) == (
            True,
            Marks(cordon=True, steer_away=True),
        )
        assert (kube.evict(first, dry_run=True), kube.evict(first)) == (None, None)
        assert "disruption budget" in kube.evict(second)
        side.until(lambda: {pod.node for pod in pods(side, "shop")} == {None, second.node})
        assert kube.evict(first) is None, "a pod that is gone needs no eviction"

        kube.mark(first.node, Marks())
        assert {pod.node for pod in ready(side, "shop", 2)} == {first.node, second.node}
        side.apply(budget("shop", name="second", minAvailable=0))
        side.until(lambda: "more than one" in (kube.evict(second, dry_run=True) or ""))

    def test_a_volume_keeps_its_pod_in_its_zone_and_detaches_after_it(self, side):
        kube = side.kube
        side.apply(stateful_set("db", 1, zonal_volume=True))
        [pod] = ready(side, "db", 1)
        side.until(lambda: set(kube.attachments()) == {pod.node})
        assert len({node.labels[ZONE] for node in kube.nodes()}) == 2 and kube.node(pod.node).labels[HOST] == pod.node
        kube.mark(pod.node, Marks(cordon=True))
        kube.evict(pod)
        side.until(lambda: not kube.attachments() and [(p.name, p.node) for p in pods(side, "db")] == [("db-0", None)])
        kube.mark(pod.node, Marks())
        assert [found.node for found in ready(side, "db", 1)] == [pod.node]

    def test_an_eviction_uses_up_a_jobs_retry(self, side):
        side.apply(job("train", 3600, retries=1))

        def failures():
            return side.kube.api.call("GET", path_of("jobs", "train")).body["status"].get("failed", 0)

        for failed in (1, 2):
            side.kube.evict(ready(side, "train", 1)[0])
            side.until(lambda failed=failed: failures() == failed)
        side.until(lambda: not pods(side, "train"))
