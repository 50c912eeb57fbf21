"""A registered cluster on the fakes, with Poolkeeper's real admission and steps, at the template's default settings."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import yaml
from pydantic.alias_generators import to_snake

from poolkeeper.domain.cluster.records import Cluster, Identity, StackRef
from poolkeeper.domain.errors import WouldHarm, WriteConflict
from poolkeeper.domain.inventory.workloads import Marks
from poolkeeper.domain.names import POOL_TAG
from poolkeeper.domain.paging import Paging
from poolkeeper.domain.parsing import parse
from poolkeeper.domain.pool.requests import HookAnswer, ResumeRequest
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.objects import read_node, read_pod
from poolkeeper.services.context import Context
from poolkeeper.services.execution import control
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Request
from poolkeeper.services.queries.nodes import list_nodes
from poolkeeper.services.queries.records import get_pool
from poolkeeper.services.scaling.ticks import Tick, on_tick
from poolkeeper.services.settings import Settings
from poolkeeper.services.triggers.stack_events import on_stack_change
from poolkeeper.store.items import operation_key
from poolkeeper.store.store import Store
from tests.fakes.account import FakeAccount
from tests.fakes.clock import FakeClock
from tests.fakes.kubernetes import FakeKubernetes
from tests.fakes.table import FakeTable
from tests.fakes.workflows import Crash, FakeWorkflows
from tests.support.samples import IAM

_ROLES = ("NodeRole", "InstanceProfile", "AccessRole", "ManagedNodeRole", "KarpenterNodeRole")


@cache
def default_settings():
    parameters = yaml.load(Path("template.yaml").read_text(), yaml.CBaseLoader)["Parameters"]
    numbers = {to_snake(name): found["Default"] for name, found in parameters.items() if found["Type"] == "Number"}
    names = dict.fromkeys(("deployment", "table_name", "event_bus_name", "function_roles", "stack_role_arn"), "test")
    machines = "arn:aws:states:eu-west-1:111122223333:stateMachine:poolkeeper-"
    return Settings(aws_region="eu-west-1", state_machine_prefix=machines, **names, **numbers)


class FakeContext(Context):
    workflows = bus = scheduler = None

    def __init__(self, changed=lambda: None):
        super().__init__(default_settings(), session=None, clock=FakeClock())
        self.kubernetes = FakeKubernetes(self.clock, changed)
        self._kube = Kube(self.kubernetes.api)
        self.account = FakeAccount(self.clock, self.kubernetes, changed)
        self.store = Store(FakeTable(self.clock, changed), self.settings.retention_days)
        self.workflows = FakeWorkflows(self)
        self.scheduler = SimpleNamespace(call_now=lambda tick: on_tick(self, Tick.model_validate(tick)))
        self.bus = SimpleNamespace(publish=lambda kind, detail: None)

    def aws_in(self, region, role_arn=None):
        return self.account

    def kube(self, cluster, as_reader=False):
        return self._kube


class World:
    def __init__(self):
        self.crashes = lambda: False  # It is asked after each call of a step that changes something.
        self.each_step = lambda: None
        self._due = []  # What timers have started.
        self.context = context = FakeContext(self._changed)
        self.clock, self.kube, self.aws, self.store = context.clock, context.kubernetes, context.account, context.store
        self.groups, self.workflows = self.aws.groups, context.workflows
        self.clock.settle = self._settle
        self.aws.stacks.on_settled = lambda stack_id: self.clock.after(0.5, lambda: self._stack_event(stack_id))
        outputs = {f"{name}Arn": f"{IAM}:role/{name}" for name in _ROLES} | {"FilesBucket": "files"}
        place = {"eks_name": "demo", "account": "111122223333", "region": "eu-west-1", "kubernetes_version": "1.34"}
        times = dict.fromkeys(("created_at", "updated_at"), self.clock.timestamp())
        stack, identity = StackRef(name="cluster"), Identity.from_outputs(outputs)
        self.store.commit(Cluster(name="demo", stack=stack, identity=identity, status="READY", **place, **times))

    def start(self, action, pool=None, /, **body):
        return admit(self.context, Request(action, "demo", "test", pool, body))

    def start_unjudged(self, action, pool=None, /, **body):
        """As if what the request would harm had come only after its admission."""
        with patch("poolkeeper.services.operations.admit.refuse_harm"):
            return self.start(action, pool, **body)

    def do_unjudged(self, action, pool=None, /, expect="SUCCEEDED", **body):
        return self.finish(self.start_unjudged(action, pool, **body), expect)

    def refused(self, action, pool=None, /, **body):
        """Returns the message for each subject of the harm, having seen that a plan names it and nothing starts."""
        blockers = self.plan(action, pool, **body).blockers
        with pytest.raises(WouldHarm) as refusal:
            self.start(action, pool, **body)
        told = {violation.field: violation.message for violation in refusal.value.problem().violations}
        assert told == {blocker.subject: blocker.message for blocker in blockers if blocker.refuses}
        assert self._under_way() == []
        return told

    def plan(self, action, pool=None, /, **body):
        return admit(self.context, Request(action, "demo", "test", pool, body, dry_run=True))

    def do(self, action, pool=None, /, expect="SUCCEEDED", **body):
        return self.finish(self.start(action, pool, **body), expect)

    def create(self, name, size, **fields):
        self.do("create", **{"name": name, "size": size, "instanceType": "m5.large", **fields})
        self.groups.most_instances = 0

    def deploy(self, *things):
        """Lets the workloads start, and watches them from then on."""
        self.kube.apply(*things)
        self.wait(120)
        for thing in things:
            self.kube.watch(thing["metadata"]["name"])

    def deploy_on(self, node, *things):
        """The other nodes are cordoned meanwhile, so the pods start on this node and are not tied to it."""
        others = [name for name in self.kube.nodes if name != node]
        for name in others:
            self.kube.api.patch("nodes", name, {"spec": {"unschedulable": True}})
        self.deploy(*things)
        for name in others:
            self.kube.api.patch("nodes", name, {"spec": {"unschedulable": None}})

    def read(self, operation):
        return self.store.operation("demo", operation.id)

    def events(self, operation, kind):
        return [event for event in self.store.events(operation.id, None, 100_000).found if event.type == kind]

    def finish(self, operation, expect="SUCCEEDED", seconds=2 * 86400):
        """Runs until the operation has ended or is paused."""
        key = operation_key("demo", operation.id)
        self.until(lambda: self.store.table.get(key)["phase"] not in ("PENDING", "RUNNING"), seconds)
        found = self.read(operation)
        assert expect in (None, found.status), f"{found.status}: {found.status_message}"
        return found

    def until(self, condition, seconds=86400):
        deadline = self.clock.now() + seconds
        while not condition():
            assert self.clock.now() < deadline, f"it has not happened within {seconds} s: {self._under_way()}"
            self._step(deadline)

    def wait(self, seconds):
        deadline = self.clock.now() + seconds
        while self.clock.now() < deadline:
            self._step(deadline)

    def pause(self, operation):
        return control.pause_operation(self.context, "demo", operation.id, "test")

    def resume(self, operation, **asked):
        return control.resume_operation(self.context, "demo", operation.id, parse(ResumeRequest, asked), "test")

    def cancel(self, operation, rollback=False):
        return control.cancel_operation(self.context, "demo", operation.id, rollback, "test")

    def answer(self, operation, hook, result="continue"):
        return control.answer_hook(self.context, "demo", operation.id, hook, HookAnswer(result=result), "test")

    def watch_over(self, pool):
        """As the timer of its node repair does, every minute from now on."""

        def tick():
            self._due.append(lambda: on_tick(self.context, Tick(cluster="demo", node_pool=pool, repairs=True)))
            self.clock.after(60, tick)

        self.clock.after(60, tick)

    def group(self, pool):
        return self.groups.groups[self.store.pool("demo", pool).stack.name]

    def pool(self, name="web"):
        """As the API shows it."""
        return get_pool(self.context, "demo", name)

    def nodes(self, pool="web"):
        """As the API shows them."""
        return list_nodes(self.context, "demo", pool, Paging()).nodes

    def stack_ids(self):
        return [stack.id for stack in self.aws.stacks.by_id.values() if stack.status != "DELETE_COMPLETE"]

    def machines(self, pool):
        return [machine for machine in self.groups.live() if machine.tags[POOL_TAG] == pool]

    def names(self, pool="web", image=None):
        return [machine.name for machine in self.machines(pool) if image in (None, machine.instance.image)]

    def images(self, pool):
        return [machine.instance.image for machine in self.machines(pool)]

    def node_of(self, app):
        return self.kube.pods_of(app)[0]["spec"]["nodeName"]

    def detached(self):
        return [name for name, pod in self.kube.pods.items() if read_pod(pod).detachment]

    def fewest_ready(self, app):
        return self.kube.fewest[app]

    def assert_tidy(self, pool, size):
        """The pool is free and at its size, and nothing that an operation puts on it for a while is left."""
        self.wait(120)
        record, group, machines = self.store.pool("demo", pool), self.group(pool), self.machines(pool)
        assert (record.status, record.operation_id) == ("READY", None)
        assert (len(machines), group.desired, (group.min_size, group.max_size)) == (size, size, record.spec.bounds)
        assert "Launch" not in group.suspended and not any(machine.member.protected for machine in machines)
        assert self.detached() == []
        for node in (read_node(self.kube.nodes[machine.name]) for machine in machines):
            assert node.marks == Marks() and not (node.cordoned or node.ending), f"{node.name} keeps {node}"

    def _step(self, deadline):
        while self._due:
            self._due.pop(0)()
        execution, now = self.workflows.next_due(), self.clock.now()
        if execution and execution.due <= now:
            self.workflows.advance(execution)
            self.each_step()
        else:
            # A stack's event may wake an execution early, so time passes in short stretches.
            self.clock.sleep(min(5, deadline - now, execution.due - now if execution else 5))

    def _under_way(self):
        return [self.store.operation(*key).status_message for key in self.store.unfinished_operations()]

    def _settle(self):
        self.groups.reconcile()
        self.kube.settle()

    def _stack_event(self, stack_id):
        in_step, self.workflows.in_step = self.workflows.in_step, False
        with suppress(WriteConflict):
            on_stack_change(self.context, stack_id)
        self.workflows.in_step = in_step

    def _changed(self):
        if self.workflows.in_step and self.crashes():
            raise Crash
