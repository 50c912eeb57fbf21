"""What the built-in autoscaler makes of a pool's nodes and pods, and what becomes of a timer that is refused."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import SimpleNamespace
from uuid import uuid4

import pytest
from botocore.exceptions import ClientError

from poolkeeper.aws.bus import NotificationTopic
from poolkeeper.aws.scheduler import Scheduler
from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.inventory.needs import GPU, MIB, Needs
from poolkeeper.domain.inventory.nodes import Group, GroupMember, Instance, Node, PoolInventory
from poolkeeper.domain.inventory.workloads import Budget, KubeNode, Owner, Pod
from poolkeeper.domain.pool.scaling_fields import BuiltIn
from poolkeeper.domain.pool.spec import Taint
from poolkeeper.domain.rollout.journal import Journal
from poolkeeper.domain.scaling.load import decide
from poolkeeper.domain.selectors import parse_selector
from poolkeeper.services.scaling.load import look
from poolkeeper.services.scaling.timers import follow_pool
from poolkeeper.store import items
from poolkeeper.store.scaling import ScalingMemory
from tests.fakes.clock import FakeClock
from tests.fakes.kube_api import FakeKubeApi
from tests.support.samples import spec

POOL = spec(size=1, autoscaling={"enabled": True, "minSize": 0, "maxSize": 10, "builtIn": {}})
LABELS = {"poolkeeper.io/pool": "web", "eks.amazonaws.com/capacityType": "SPOT"}
NOW = FakeClock().now()
IDLE = (Taint(key="poolkeeper.io/idle", value="1", effect="NoSchedule"),)


@dataclass
class Cluster:
    """It stands in for both the cluster and its API, which has no volumes."""

    pods: list
    guards: list = field(default_factory=list)
    registered: list = field(default_factory=list)

    @property
    def api(self):
        return FakeKubeApi(FakeClock(), lambda: None)

    def nodes_if_few(self, deadline):
        return self.registered

    def pods_on(self, nodes):
        return {node: [pod for pod in self.pods if pod.node == node] for node in nodes}

    def unscheduled_pods(self):
        return [pod for pod in self.pods if not pod.node]

    def all_pods(self, _):
        return self.pods

    def budgets(self, namespace):
        return self.guards

    def daemon_sets(self):
        return []


def node(name, age=86400, gpus=0, joined=True, **fields):
    found = KubeNode(
        name, name, True, labels=LABELS, allocatable={"cpu": 1000, "memory": 1000 * MIB, GPU: gpus, "pods": 3}, **fields
    )
    instance = Instance(name, "ami", "m5.large", NOW - age, None)
    return Node("group", GroupMember(name, "a"), instance, found if joined else None)


def pod(cpu, on=None, gpus=0, selects="poolkeeper.io/pool=web", **fields):
    needs = Needs({"cpu": cpu, GPU: gpus}, node_selectors=(parse_selector(selects),))
    return Pod("shop", "app", str(uuid4()), node=on, owner=Owner("ReplicaSet", "app", "1"), needs=needs, **fields)


def decision(nodes, cluster, pool=POOL, memory=None, holder=None, **settings):
    cluster.registered = [each.kube for each in nodes if each.kube]
    group = Group("group", 0, 10, len(nodes), tuple(each.member for each in nodes))
    inventory = PoolInventory({"group": group}, {each.id: each for each in nodes})
    return decide(BuiltIn(**settings), look(pool, inventory, cluster, memory or ScalingMemory(), NOW, holder))


def test_a_new_node_that_does_not_show_its_gpus_yet_is_not_launched_again():
    pool, cluster = POOL.model_copy(update={"accelerator": "nvidia"}), Cluster([pod(1, "a", 1), pod(1, gpus=1)])
    assert decision([node("a", gpus=1)], cluster, pool).launch == 2
    assert decision([node("a", gpus=1), node("b", age=200), node("c", age=200)], cluster, pool).launch == 0


def test_what_an_operation_has_yet_to_launch_is_not_launched_again_unless_it_is_paused():
    cluster = Cluster([pod(600, "a"), pod(600), pod(600)])

    def launch(delta, net=0, paused=False):
        holder = SimpleNamespace(work=SimpleNamespace(retire=[]), journal=Journal(delta=delta, net=net), paused=paused)
        return decision([node("a")], cluster, holder=holder).launch

    assert [launch(delta) for delta in (0, 1, 2, 3)] == [2, 1, 0, 0]
    assert (launch(2, net=1), launch(0, net=1), launch(2, paused=True)) == (1, 2, 2)


def test_an_instance_that_never_joined_does_not_stand_in_for_a_launch():
    cluster = Cluster([pod(600, "a"), pod(600)])
    assert decision([node("a"), node("b", age=60, joined=False)], cluster).launch == 0
    assert decision([node("a"), node("b", joined=False)], cluster).launch == 1


def test_only_a_pod_that_asks_for_the_pool_now_wakes_it():
    assert not decision([], Cluster([pod(100, gated=True), pod(100, selects=""), pod(100, selects="team=x")])).acts
    assert decision([], Cluster([pod(100)])).launch == 1


def test_an_empty_pool_knows_the_labels_that_its_nodes_had():
    memory, picky = (
        ScalingMemory(),
        Cluster([pod(100, selects="poolkeeper.io/pool=web,eks.amazonaws.com/capacityType=SPOT")]),
    )
    decision([node("a")], Cluster([]), memory=memory)
    assert decision([], picky, memory=memory).launch == 1


def test_a_tainted_node_whose_drain_would_block_is_left_while_the_others_go():
    nodes, pods = [node("a", taints=IDLE), node("b", taints=IDLE), node("c")], [pod(100, "a"), pod(400, "c")]
    assert decision(nodes, Cluster(pods)).remove == ["b", "a"]
    assert decision(nodes, Cluster(pods, [Budget("shop", "pdb", (), required=2, expected=2)])).remove == ["b"]


def test_a_node_is_tainted_only_if_its_pods_have_slots_elsewhere():
    nodes, pods = [node("a", age=10**6), node("b")], [pod(1, "a"), pod(1, "a"), pod(1, "b")]
    assert decision(nodes, Cluster(pods)).taint == ["a"]
    assert decision(nodes, Cluster([*pods, pod(1, "b")])).taint == []


def test_two_nodes_are_not_tainted_on_the_strength_of_the_same_room():
    nodes, pods = [node(name) for name in "abc"], [pod(1, name) for name in "aabbcc"]
    assert len(decision(nodes, Cluster(pods), fastRemovalRate=2).taint) == 1


def test_a_starved_pod_gets_a_node_unless_no_node_could_hold_it():
    nodes, running = [node(name) for name in "abcde"], [pod(500, name) for name in "abcde"]
    assert decision(nodes, Cluster([*running, pod(550)])).delta == 0
    assert decision(nodes, Cluster([*running, pod(550)]), scaleOnStarve=True).delta == 1
    assert decision(nodes, Cluster([*running, pod(10, gpus=1)]), scaleOnStarve=True).delta == 0


def test_a_large_pool_counts_only_its_own_pods_among_the_clusters():
    found = decision([node(f"n{n}") for n in range(101)], Cluster([pod(100, "n7"), pod(900, "another's"), pod(50)]))
    assert (found.pods, found.requested["millicpu"]) == (2, 150)


@dataclass
class Aws:
    """Scheduler and SNS."""

    refusal: str | None = None
    created: list = field(default_factory=list)
    told: list = field(default_factory=list)

    def get(self, _):
        return self

    def create_schedule(self, **request):
        if self.refusal:
            raise ClientError({"Error": {"Code": self.refusal, "Message": "no room"}}, "CreateSchedule")
        self.created.append(request["ScheduleExpression"])

    def publish(self, **request):
        self.told.append(request["Message"])


def follow(aws, **holders):
    """`holders` gives the pool's operation in each image of the stream's record."""
    now, change = datetime.now(UTC), {}
    for side, holder in holders.items():
        pool = Pool(cluster="demo", spec=POOL, status="READY", operation_id=holder, created_at=now, updated_at=now)
        item = items.item_of(pool) | {"sk": "POOL#web", "revision": 1}
        change[side] = {name: {"N" if isinstance(value, int) else "S": str(value)} for name, value in item.items()}
    context = SimpleNamespace(scheduler=Scheduler(aws, "group", "", "", ""), topic=NotificationTopic(aws, ""))
    follow_pool(context, change)


def test_a_timer_that_is_refused_is_told_and_made_up_for_when_an_operation_ends():
    aws = Aws("ServiceQuotaExceededException")
    follow(aws, NewImage="01J")
    [message] = aws.told
    assert "no room" in message and "poolkeeper pool repair demo web" in message
    aws.refusal = None
    follow(aws, OldImage=None, NewImage="01K")
    assert aws.created == []
    follow(aws, OldImage="01K", NewImage=None)
    assert aws.created == ["rate(1 minute)"]


def test_a_timer_that_is_only_throttled_is_left_to_the_streams_retry():
    with pytest.raises(ClientError):
        follow(Aws("ThrottlingException"), NewImage=None)
