"""Auto Scaling groups and their EC2 instances, which boot and join the cluster."""

import base64
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count

from poolkeeper.aws.autoscaling import LaunchReply
from poolkeeper.aws.discovery import settings_of
from poolkeeper.domain.inventory.nodes import Group, GroupMember, Instance
from poolkeeper.domain.names import CONFIG_TAG
from tests.support.workloads import ZONE

_SHUTDOWN_SECONDS, _HOOK_SECONDS, _TOKEN_SECONDS = 10, 300, 8 * 3600


@dataclass
class Machine:
    group: str
    member: GroupMember
    instance: Instance
    tags: dict

    @property
    def name(self):
        return f"node-{self.member.id[-4:]}"


@dataclass
class FakeGroup:
    name: str
    min_size: int = 0
    max_size: int = 0
    desired: int = 0
    zones: tuple = ()
    subnet_ids: frozenset = frozenset()
    launch_data: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)
    suspended: set = field(default_factory=set)
    hook: bool = False
    traffic_sources: dict = field(default_factory=dict)
    others_hooks: list = field(default_factory=list)
    policies: list = field(default_factory=list)


class FakeAutoScaling:
    """It stands in for three adapters: `Groups`, `Instances` and `Quotas`."""

    def __init__(self, clock, kubernetes, catalog, changed):
        self.clock, self._kubernetes, self._catalog, self._changed = clock, kubernetes, catalog, changed
        self.groups, self.machines, self._launches, self._serial = {}, {}, {}, count(1)
        self.boot_seconds = lambda: 40
        self.images = {}  # By id, "never-joins" or "crashes-pods".
        self.no_stock = set()  # Zones.
        self.vcpu_quota = None  # It binds only the launches that Poolkeeper asks for.
        self.launch_quirks = []  # How the next launches are answered: "timeout" or "throttled".
        self.counts_launches, self.refuses_launches = True, False
        self.reaction_seconds = self._acts_from = 0  # How long a group takes to act on a new size.
        self.dies_after = None  # The seconds after which every new instance ends by itself.
        self.detach_seconds = 0
        self.pod_slots, self.troubled = 29, {}
        self.most_instances = 0

    def live(self, group=None):
        return [m for m in self.machines.values() if group in (None, m.group) and not m.member.ending]

    def deploy(self, resources):
        """What CloudFormation does with a pool's template."""
        asked = resources["Group"]["Properties"]
        group = self.groups.setdefault(asked["AutoScalingGroupName"], FakeGroup(asked["AutoScalingGroupName"]))
        group.launch_data = resources["LaunchTemplate"]["Properties"]["LaunchTemplateData"]
        mixed = asked.get("MixedInstancesPolicy")
        group.overrides = (
            {
                "instance_types": tuple(one["InstanceType"] for one in mixed["LaunchTemplate"]["Overrides"]),
                "on_demand_percent": mixed["InstancesDistribution"]["OnDemandPercentageAboveBaseCapacity"],
            }
            if mixed
            else {}
        )
        group.traffic_sources |= dict.fromkeys(asked.get("TargetGroupARNs", []), "elbv2")
        group.subnet_ids = frozenset(asked["VPCZoneIdentifier"])
        group.zones = tuple(sorted({subnet.zone for subnet in self._catalog.subnets(group.subnet_ids).values()}))
        group.tags |= {tag["Key"]: tag["Value"] for tag in asked["Tags"]}
        self._bound(group, int(asked["MinSize"]), int(asked["MaxSize"]))

    def reconcile(self):
        """What the groups do by themselves: they replace lost instances, and end a surplus without a drain."""
        for group in self.groups.values() if self.clock.now() >= self._acts_from else ():
            live = self.live(group.name)
            zones = [zone for zone in group.zones if zone not in self.no_stock]
            for _ in range(group.desired - len(live) if zones and "Launch" not in group.suspended else 0):
                crowd = Counter(machine.member.zone for machine in self.live(group.name))
                self._boot(group, min(zones, key=crowd.__getitem__))
            for machine in [m for m in live if not m.member.protected][: max(0, len(live) - group.desired)]:
                self.end(machine.member.id)

    def end(self, instance, hook=True):
        machine = self.machines[instance]
        if hook and machine.group in self.groups and self.groups[machine.group].hook:
            machine.member = replace(machine.member, lifecycle="Terminating:Wait")
            self.clock.after(_HOOK_SECONDS, lambda: self._release(instance))
        else:
            machine.member = replace(machine.member, lifecycle="Terminating:Proceed")
            self._kubernetes.remove_node(machine.name)
            self.clock.after(_SHUTDOWN_SECONDS, lambda: self.machines.pop(instance, None))

    def describe(self, names):
        return {
            group.name: Group(
                group.name,
                group.min_size,
                group.max_size,
                group.desired,
                tuple(machine.member for machine in self.machines.values() if machine.group == group.name),
                frozenset(group.suspended),
                dict(group.tags),
                group.subnet_ids,
                traffic_sources=dict(group.traffic_sources),
            )
            for group in self.groups.values()
            if group.name in names
        }

    def launch(self, group, zone, count, token):
        found, quirk = self.groups[group], self.launch_quirks.pop(0) if self.launch_quirks else None
        if self.refuses_launches:
            return LaunchReply("refused", why="ValidationError: another service manages the group")
        if token not in self._launches or self.clock.now() > self._launches[token][0] + _TOKEN_SECONDS:
            if found.desired + count > found.max_size:
                return LaunchReply("refused", why="ValidationError: the group would exceed its maximum size")
            if quirk == "throttled":
                reply = LaunchReply("throttled", why="RequestLimitExceeded: slow down")
            elif zone in self.no_stock:
                reply = LaunchReply("done", why="InsufficientInstanceCapacity: there is no stock")
            elif self._exceeds_quota(found, count):
                reply = LaunchReply("done", why="VcpuLimitExceeded: the quota does not allow more")
            else:
                reply = LaunchReply("done", [self._boot(found, zone) for _ in range(count)])
                found.desired += count * self.counts_launches
            self._launches[token] = self.clock.now(), reply
            self._acts_from = max(self._acts_from, self.clock.now() + 10 * (not self.counts_launches))
        self._changed()
        return LaunchReply("open") if quirk == "timeout" else self._launches[token][1]

    def detach(self, group, instance):
        """The group goes on listing the instance for as long as its load balancers drain."""
        machine = self.machines[instance]

        def leave():
            machine.group = "(none)"
            if machine.member.lifecycle == "Detaching":
                machine.member = replace(machine.member, lifecycle="InService")

        if machine.group == group and not machine.member.ending:
            machine.member = replace(machine.member, lifecycle="Detaching")
            self.clock.after(self.detach_seconds, leave) if self.detach_seconds else leave()
            self._changed()

    def last_failure(self, group, since):
        if set(self.groups[group].zones) <= self.no_stock:
            return "Launching a new EC2 instance. There is no stock"
        return "Launching a new EC2 instance. Client error on launch" if self.dies_after else None

    def terminate(self, instance, decrement):
        machine = self.machines.get(instance)
        if not machine or machine.member.ending:
            return "No managed instance found"
        group = self.groups[machine.group]
        if decrement and group.desired <= group.min_size:
            return "Terminating the instance without a replacement would violate the group's minimum size"
        group.desired -= decrement
        self.end(instance)
        self._changed()
        return None

    def protect(self, group, instances, protected):
        for machine in (self.machines[instance] for instance in instances):
            machine.member = replace(machine.member, protected=protected)
            self._changed()
        return True

    def set_desired(self, group, desired):
        assert self.groups[group].min_size <= desired <= self.groups[group].max_size, "Auto Scaling refuses that"
        self._acts_from = self.clock.now() + self.reaction_seconds
        self._set(group, desired=desired)

    def set_bounds(self, group, low, high):
        self._bound(self.groups[group], low, high)
        self._changed()

    def suspend(self, group, process):
        self._set(group, suspended=self.groups[group].suspended | {process})

    def resume(self, group, process):
        self._set(group, suspended=self.groups[group].suspended - {process})

    def tag(self, group, tags, propagate=False):
        if tags:
            self._set(group, tags=self.groups[group].tags | tags)

    def untag(self, group, key):
        self._set(group, tags={name: value for name, value in self.groups[group].tags.items() if name != key})

    def attach(self, group, sources):
        if sources:
            self._set(group, traffic_sources=self.groups[group].traffic_sources | sources)

    def copy_hooks(self, source, target):
        self._set(target, others_hooks=list(self.groups[source].others_hooks))

    def beyond_copying(self, group):
        return [f"scaling policy {name}" for name in self.groups[group].policies]

    def put_hook(self, group, owner):
        self._set(group, hook=True)

    def delete_hook(self, group):
        self._set(group, hook=False)

    def keep_holding(self, group, instance):
        self._changed()

    def let_end(self, group, instance):
        self._release(instance)
        self._changed()

    def activities(self, group, limit):
        return []

    def of_groups(self, groups):
        return {i: m.instance for i, m in self.machines.items() if m.group in groups and not m.member.released}

    def troubles(self, instances):
        return {one: trouble for one, trouble in self.troubled.items() if one in instances}

    def free_vcpus(self, instance_type, spot):
        if self.vcpu_quota is None:
            return None
        used = sum(self._vcpus(machine.instance.instance_type) for machine in self.live())
        return "Running On-Demand Standard instances", self.vcpu_quota - used

    def launch_settings(self, name, with_role=True):
        group = self.groups[name]
        return replace(settings_of(group.launch_data), **group.overrides)

    def ended(self, instances):
        gone = (one for one in instances if not self.is_running(one))
        return {one: "shutting-down" if one in self.machines else "terminated" for one in gone}

    def is_running(self, instance):
        return instance in self.machines and not self.machines[instance].member.released

    def tags_of(self, instance):
        return self.machines[instance].tags if instance in self.machines else {}

    def console_output(self, instance):
        return f"The boot log of {instance}"

    def retag(self, resources, tags, remove):
        for machine in (self.machines[resource] for resource in resources):
            machine.tags = {key: value for key, value in machine.tags.items() if key not in remove} | tags
        self._changed()

    def _vcpus(self, instance_type):
        return self._catalog.instance_types([instance_type])[instance_type].vcpus

    def _exceeds_quota(self, group, count):
        instance_type = group.launch_data["InstanceType"]
        quota = self.free_vcpus(instance_type, spot=False)
        return bool(quota) and count * self._vcpus(instance_type) > quota[1]

    def _set(self, group, **values):
        vars(self.groups[group]).update(values)
        self._changed()

    def _bound(self, group, low, high):
        group.min_size, group.max_size, group.desired = low, high, min(max(group.desired, low), high)

    def _release(self, instance):
        if instance in self.machines and self.machines[instance].member.lifecycle == "Terminating:Wait":
            self.end(instance, hook=False)

    def _boot(self, group, zone):
        data, instance = group.launch_data, f"i-{next(self._serial):017}"
        tags = {tag["Key"]: tag["Value"] for tag in data["TagSpecifications"][0]["Tags"]}
        described = Instance(instance, data["ImageId"], data["InstanceType"], self.clock.now(), tags[CONFIG_TAG])
        machine = self.machines[instance] = Machine(group.name, GroupMember(instance, zone), described, tags)
        self.most_instances = max(self.most_instances, len(self.live()))
        if self.images.get(data["ImageId"]) == "crashes-pods":
            self._kubernetes.crashing.add(machine.name)
        if self.dies_after:
            self.clock.after(self.dies_after, lambda: instance in self.machines and self.end(instance, hook=False))
        elif self.images.get(data["ImageId"]) != "never-joins":
            self.clock.after(self.boot_seconds(), lambda: self._join(machine, base64.b64decode(data["UserData"])))
        return instance

    def _join(self, machine, user_data):
        if machine.member.released:
            return
        flags = dict(re.findall(r"--(node-labels|register-with-taints)=([^\s\"']+)", user_data.decode()))
        [kind] = self._catalog.instance_types([machine.instance.instance_type]).values()
        labels = dict(pair.split("=") for pair in flags["node-labels"].split(","))
        labels |= {ZONE: machine.member.zone, "node.kubernetes.io/instance-type": kind.name}
        labels |= {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        found = re.findall("([^,=]+)=([^:]*):([^,]+)", flags.get("register-with-taints", ""))
        taints = [{"key": key, "value": value, "effect": effect} for key, value, effect in found]
        room = {
            "cpu": f"{kind.vcpus * 1000 - 70}m",
            "memory": f"{kind.memory_mib - 1000}Mi",
            "pods": str(self.pod_slots),
        }
        self._kubernetes.add_node(machine.name, machine.member.id, labels, taints, room)
        self.clock.after(1, lambda: self._kubernetes.set_ready(machine.name, True))
