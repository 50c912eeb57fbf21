"""A world in which AWS calls Poolkeeper by itself: the table's stream, timers, the sweep and notices of instances."""

from dataclasses import replace
from functools import partial
from itertools import count
from types import SimpleNamespace

from poolkeeper.aws.autoscaling import LaunchReply
from poolkeeper.domain.names import CLUSTER_TAG, POOL_TAG
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.services.scaling.instance_events import Notice, on_notice
from poolkeeper.services.scaling.ticks import Tick, on_tick
from poolkeeper.services.scaling.timers import follow_pool
from poolkeeper.services.triggers.announce import announce
from poolkeeper.services.triggers.sweep import sweep
from poolkeeper.store.items import OPERATIONS_PREFIX, read
from poolkeeper.store.table import _encode
from tests.fakes.world import FakeContext, World
from tests.support.samples import image


class FakeScheduler:
    """A timer with a rate fires by itself. One with a cron expression fires when a test says so."""

    def __init__(self, clock, call):
        self._clock, self.call_now, self.timers = clock, call, {}

    def create(self, name, expression, time_zone, payload):
        def every_minute():
            if name in self.timers:
                self.fire(name)
                self._clock.after(60, every_minute)

        if name not in self.timers:
            self.timers[name] = payload
            if expression == "rate(1 minute)":
                self._clock.after(60, every_minute)

    def delete(self, name):
        self.timers.pop(name, None)

    def fire(self, name):
        self.call_now(self.timers[name] | {"timer": name, "at": self._clock.timestamp().isoformat()})


class WiderContext(FakeContext):
    topic = SimpleNamespace(notify=lambda subject, message, attributes: None)

    def eks_regions(self):
        return ["eu-west-1", "us-east-1"]

    def knock(self, account, plane, relay_arn):
        self.kubernetes.api.call("GET", "/version")


class TriggeredWorld(World):
    def __init__(self):
        super().__init__()
        self.loses_hook_events = False
        self.most_machines = None  # The account's quota, in instances.
        self.dead = set()  # The instances that EC2 has ended while their group still lists them.
        self._events, self._change_ids = [], count()
        context, table, groups = self.context, self.store.table, self.groups
        context.__class__ = WiderContext
        context.scheduler = self.scheduler = FakeScheduler(self.clock, self._tick)
        context.bus.publish = lambda kind, detail: self._events.append((kind, detail))
        table.write = partial(self._write_and_stream, table.write)
        groups.end = partial(self._end_and_notify, groups.end)
        groups.launch = partial(self._launch_within_quota, groups.launch)
        groups.is_running = partial(lambda listed, one: listed(one) and one not in self.dead, groups.is_running)
        self._sweep_every_minute()
        catalog = self.aws.catalog()
        catalog.images = tuple(replace(one, public=True) if one.id == "ami-1" else one for one in catalog.images)

    def published(self, kind):
        """The details of one type of event on the bus, so far."""
        self._deliver()
        return [detail for its_kind, detail in self._events if its_kind == kind]

    def publish_release(self):
        """Its image, `ami-new`, is the recommended one from here on."""
        catalog = self.aws.catalog()
        release = replace(image("ami-new"), name=image("ami-new").name.replace("v20261201", "v20270101"), public=True)
        catalog.images, catalog.recommended["x86_64/standard"] = (*catalog.images, release), release.id

    def fire(self, schedule):
        [name] = [name for name, payload in self.scheduler.timers.items() if payload["schedule"] == schedule]
        self.scheduler.fire(name)
        self.wait(1)

    def notify(self, cause, instance, owner=""):
        notice = Notice(cause, "111122223333", "eu-west-1", instance, owner)
        self._due.append(partial(on_notice, self.context, notice))

    def operations(self, by):
        """Those whose requester has these words in it, oldest first."""
        stored = (item for (pk, _), item in self.store.table.items.items() if pk.startswith(OPERATIONS_PREFIX))
        return [found for item in stored if by in (found := read(Operation, item)).requested_by]

    def next_operation(self, by, cause):
        """The operation that the cause leads to."""
        earlier = len(self.operations(by))
        cause()
        self.until(lambda: len(self.operations(by)) > earlier, 600)
        [new] = self.operations(by)[earlier:]
        return new

    def instances(self, pool="web"):
        return {machine.member.id for machine in self.machines(pool)}

    def instance_of(self, app, pool="web"):
        return next(machine.member.id for machine in self.machines(pool) if machine.name == self.node_of(app))

    def _deliver(self):
        while self._due:
            self._due.pop(0)()

    def _tick(self, payload):
        self._due.append(partial(on_tick, self.context, Tick.model_validate(payload)))

    def _sweep_every_minute(self):
        self._due.append(partial(sweep, self.context))
        self.clock.after(60, self._sweep_every_minute)

    def _write_and_stream(self, write, writes):
        items = self.store.table.items
        before = {one.key: items.get(one.key, {}) for one in writes}
        write(writes)
        for key, old in before.items():
            if old != (new := items.get(key, {})):
                change = {"OldImage": _encode(old), "NewImage": _encode(new)}
                self._due.append(partial(follow_pool, self.context, change))
                self._due.append(partial(announce, self.context, str(next(self._change_ids)), change))

    def _end_and_notify(self, end, instance, hook=True):
        end(instance, hook)
        machine = self.groups.machines[instance]
        if machine.member.lifecycle == "Terminating:Wait" and not self.loses_hook_events:
            self.notify("termination", instance, f"{machine.tags[CLUSTER_TAG]}/{machine.tags[POOL_TAG]}")

    def _launch_within_quota(self, launch, group, zone, count, token):
        room = count if self.most_machines is None else self.most_machines - len(self.groups.live())
        if room >= count:
            return launch(group, zone, count, token)
        reply = launch(group, zone, room, token) if room > 0 else LaunchReply("done")
        return replace(reply, why="VcpuLimitExceeded: you have requested more vCPU capacity than your limit allows")
