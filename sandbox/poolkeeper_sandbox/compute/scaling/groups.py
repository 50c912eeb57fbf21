"""An Auto Scaling group, its members and its activities."""

import uuid
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime

from poolkeeper_sandbox.compute.calls import Document, Place, invalid
from poolkeeper_sandbox.compute.ec2.instances import Instance
from poolkeeper_sandbox.compute.timeline import now

KEPT_ACTIVITIES = 2_000
GROUP_TAG = "aws:autoscaling:groupName"


@dataclass
class Activity:
    description: str
    cause: str
    status: str = "InProgress"
    message: str | None = None
    details: str = "{}"
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    started: datetime = field(default_factory=now)
    ended: datetime | None = None

    def finish(self, status: str = "Successful", message: str | None = None) -> None:
        if self.ended is None:
            self.status, self.message, self.ended = status, message, now()

    def describe(self, group: "Group") -> Document:
        return {
            "ActivityId": self.id,
            "AutoScalingGroupName": group.name,
            "AutoScalingGroupARN": group.arn,
            "Description": self.description,
            "Cause": f"At {self.started:%Y-%m-%dT%H:%M:%SZ} {self.cause}",
            "StartTime": self.started,
            "EndTime": self.ended,
            "StatusCode": self.status,
            "StatusMessage": self.message,
            "Progress": 100 if self.ended else 30,
            "Details": self.details,
        }


@dataclass
class Hold:
    """One lifecycle hook holding one instance."""

    hook: Document
    token: str = field(default_factory=lambda: str(uuid.uuid4()))
    heartbeats: int = 0


@dataclass(eq=False)
class Member:
    instance: Instance
    template: Document | None
    activity: Activity
    protected: bool
    state: str = "Pending"
    # Its replacement has been launched, and it goes once that is in service.
    superseded: bool = False
    holds: dict[str, Hold] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.instance.id

    @property
    def zone(self) -> str:
        return self.instance.machine.zone

    @property
    def leaving(self) -> bool:
        return self.state.startswith("Terminating")

    def describe(self) -> Document:
        return {
            "InstanceId": self.id,
            "InstanceType": self.instance.machine.instance_type,
            "ImageId": self.instance.machine.image_id,
            "AvailabilityZone": self.zone,
            "LifecycleState": self.state,
            "HealthStatus": "Healthy" if self.instance.alive else "Unhealthy",
            "LaunchTemplate": self.template,
            "ProtectedFromScaleIn": self.protected,
        }


@dataclass(eq=False)
class Group:
    place: Place
    name: str
    # Keyed as DescribeAutoScalingGroups reports them.
    settings: Document = field(default_factory=dict)
    zones: dict[str, str] = field(default_factory=dict)  # by subnet id
    tags: dict[str, tuple[str, bool]] = field(default_factory=dict)  # value, and whether instances get it
    template_tag_keys: set[str] = field(default_factory=set)  # the tags that its stack wrote, and may take away
    target_group_arns: list[str] = field(default_factory=list)
    hooks: dict[str, Document] = field(default_factory=dict)
    policies: dict[str, Document] = field(default_factory=dict)
    scheduled_actions: dict[str, Document] = field(default_factory=dict)
    notifications: dict[str, list[str]] = field(default_factory=dict)
    suspended: set[str] = field(default_factory=set)
    members: dict[str, Member] = field(default_factory=dict)
    activities: deque[Activity] = field(default_factory=lambda: deque(maxlen=KEPT_ACTIVITIES))
    launch_tokens: dict[str, tuple[Document, Document]] = field(default_factory=dict)
    deleting: bool = False
    failed_launches: int = 0  # in a row
    retry_at: float = 0
    shrinks_from: float = 0
    unbalanced_since: float | None = None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    created: datetime = field(default_factory=now)

    @property
    def arn(self) -> str:
        return self.place.arn("autoscaling", f"autoScalingGroup:{self.id}:autoScalingGroupName/{self.name}")

    @property
    def desired(self) -> int:
        return int(self.settings["DesiredCapacity"])

    @property
    def capacity(self) -> list[Member]:
        """The members that count towards the desired capacity."""
        return [member for member in self.members.values() if not member.leaving and not member.superseded]

    def start_activity(self, description: str, cause: str) -> Activity:
        self.activities.appendleft(Activity(description, cause))
        return self.activities[0]

    def describe_tags(self) -> list[Document]:
        owner = {"ResourceId": self.name, "ResourceType": "auto-scaling-group"}
        return [
            {**owner, "Key": key, "Value": value, "PropagateAtLaunch": propagate}
            for key, (value, propagate) in sorted(self.tags.items())
        ]

    def describe(self, with_instances: bool) -> Document:
        return {
            "AutoScalingGroupName": self.name,
            "AutoScalingGroupARN": self.arn,
            **self.settings,
            "AvailabilityZones": sorted(set(self.zones.values())),
            "LoadBalancerNames": [],
            "TargetGroupARNs": list(self.target_group_arns),
            "Instances": [member.describe() for member in self.members.values()] if with_instances else None,
            "CreatedTime": self.created,
            "SuspendedProcesses": [
                {"ProcessName": name, "SuspensionReason": "User suspended"} for name in sorted(self.suspended)
            ],
            "EnabledMetrics": [],
            "Status": "Delete in progress" if self.deleting else None,
            "Tags": self.describe_tags(),
        }


class Groups:
    def __init__(self) -> None:
        self._groups: dict[tuple[Place, str], Group] = {}

    def add(self, group: Group) -> None:
        self._groups[group.place, group.name] = group

    def remove(self, group: Group) -> None:
        if self.find(group.place, group.name) is group:
            del self._groups[group.place, group.name]

    def all(self, place: Place | None = None) -> list[Group]:
        return [group for group in self._groups.values() if place in (None, group.place)]

    def find(self, place: Place, name: str) -> Group | None:
        return self._groups.get((place, name))

    def get(self, place: Place, name: str) -> Group:
        if group := self.find(place, name):
            return group
        raise invalid(f"AutoScalingGroup name not found - AutoScalingGroup '{name}' not found")

    def holding(self, instance_id: str) -> Group | None:
        return next((group for group in self._groups.values() if instance_id in group.members), None)
