"""EC2 instances, and the vCPU quotas that count them by family."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from poolkeeper.aws.clients import Adapter, chunks, filters_of, paged, tags_in
from poolkeeper.aws.errors import tolerating
from poolkeeper.domain.inventory.nodes import Instance, InstanceTrouble
from poolkeeper.domain.names import CLUSTER_TAG, CONFIG_TAG, POOL_TAG

# Family -> the quota codes for on-demand and spot. Any other family of the standard letters shares one pair.
_STANDARD = ("L-1216C47A", "L-34B43A08")
_QUOTAS = {
    "dl": ("L-6E869C2A", "L-85EED4F7"),
    "f": ("L-74FC7D96", "L-88CF9481"),
    "g": ("L-DB2E81BA", "L-3819A6DF"),
    "gr": ("L-DB2E81BA", "L-3819A6DF"),
    "vt": ("L-DB2E81BA", "L-3819A6DF"),
    "inf": ("L-1945791B", "L-B5D1601B"),
    "p": ("L-417A185B", "L-7212CCBC"),
    "trn": ("L-2C3B7624", "L-6B0D517C"),
    "x": ("L-7295265B", "L-E3A00192"),
    **dict.fromkeys(("a", "c", "d", "h", "i", "im", "is", "m", "r", "t", "z"), _STANDARD),
}


def _trouble(status: Any) -> InstanceTrouble:
    checks = (status.get(name, {}) for name in ("SystemStatus", "InstanceStatus", "AttachedEbsStatus"))
    details = (detail for check in checks if check.get("Status") == "impaired" for detail in check.get("Details", []))
    # An event that is over stays listed for a week, and only its description tells.
    events = (
        one
        for one in status.get("Events", [])
        if not one.get("Description", "").startswith(("[Completed]", "[Canceled]"))
    )
    return InstanceTrouble(
        impaired_since=min(
            (one["ImpairedSince"].timestamp() for one in details if "ImpairedSince" in one), default=None
        ),
        retires=any(event["Code"] in ("instance-retirement", "instance-stop") for event in events),
    )


class Instances(Adapter):
    def of_groups(self, groups: Sequence[str]) -> dict[str, Instance]:
        return self._running({"aws:autoscaling:groupName": groups})

    def of_pool(self, cluster: str, pool: str) -> dict[str, Instance]:
        return self._running({CLUSTER_TAG: [cluster], POOL_TAG: [pool]})

    def _running(self, tags: Mapping[str, Sequence[str]]) -> dict[str, Instance]:
        """Returns the instances with these tags that have not begun to shut down."""
        filters = {f"tag:{key}": values for key, values in tags.items()}
        filters["instance-state-name"] = ["pending", "running", "stopping", "stopped"]
        return {
            instance["InstanceId"]: Instance(
                id=instance["InstanceId"],
                image=instance["ImageId"],
                instance_type=instance["InstanceType"],
                launched_at=instance["LaunchTime"].timestamp(),
                config_hash=tags_in(instance).get(CONFIG_TAG),
                # Other attached volumes belong to pods.
                volume_ids=tuple(
                    device["Ebs"]["VolumeId"]
                    for device in instance.get("BlockDeviceMappings", [])
                    if "Ebs" in device and device["DeviceName"] == instance.get("RootDeviceName")
                ),
            )
            for instance in self._matching(filters)
        }

    def tags_of(self, instance: str) -> dict[str, str]:
        """The result is empty if EC2 does not know the instance."""
        return tags_in(self._describe(instance))

    def troubles(self, instances: Sequence[str]) -> dict[str, InstanceTrouble]:
        """Of those that fail a status check or are to be retired."""
        found: dict[str, InstanceTrouble] = {}
        for start in range(0, len(instances), 100):
            # One that has just gone fails the call, and the next look makes up for that.
            with tolerating("InvalidInstanceID.NotFound"):
                reply = self._ec2.describe_instance_status(InstanceIds=list(instances[start : start + 100]))
                found |= {status["InstanceId"]: _trouble(status) for status in reply["InstanceStatuses"]}
        return {instance: trouble for instance, trouble in found.items() if trouble != InstanceTrouble()}

    def ended(self, instances: Sequence[str]) -> dict[str, str]:
        """The state of each that is shutting down or terminated. One that EC2 does not know yet is left out."""
        found = self._matching({"instance-id": instances[:190], "instance-state-name": ["shutting-down", "terminated"]})
        return {instance["InstanceId"]: instance["State"]["Name"] for instance in found}

    def is_running(self, instance: str) -> bool:
        found = self._describe(instance)
        return bool(found) and found["State"]["Name"] in ("pending", "running")

    def _describe(self, instance: str) -> Any:
        reply = self._ec2.describe_instances(Filters=filters_of({"instance-id": [instance]}))
        return next((each for reservation in reply["Reservations"] for each in reservation["Instances"]), {})

    def _matching(self, filters: Mapping[str, Sequence[str]]) -> Iterator[Any]:
        asked = {"Filters": filters_of(filters), "PaginationConfig": {"PageSize": 1000}}
        return paged(self._ec2, "describe_instances", "Reservations[].Instances[]", **asked)

    def running_vcpus(self, spot: bool) -> dict[str, int]:
        """Returns the vCPUs in use by instance type, across the account and region."""
        vcpus: dict[str, int] = {}
        for instance in self._matching({"instance-state-name": ["pending", "running"]}):
            # A capacity block has a lifecycle of its own, and counts towards neither quota.
            if (lifecycle := instance.get("InstanceLifecycle")) != "capacity-block" and (lifecycle == "spot") == spot:
                cpu, kind = instance.get("CpuOptions", {}), instance["InstanceType"]
                vcpus[kind] = vcpus.get(kind, 0) + cpu.get("CoreCount", 0) * cpu.get("ThreadsPerCore", 1)
        return vcpus

    def console_output(self, instance: str) -> str:
        with tolerating("InvalidInstanceID.NotFound"):
            with tolerating("UnsupportedOperation"):  # only Nitro instances have the latest
                return self._ec2.get_console_output(InstanceId=instance, Latest=True).get("Output", "")
            return self._ec2.get_console_output(InstanceId=instance).get("Output", "")
        return ""

    def retag(self, resources: Sequence[str], tags: Mapping[str, str], remove: Sequence[str]) -> None:
        for some in chunks(resources, 500):
            if remove:
                self._ec2.delete_tags(Resources=some, Tags=[{"Key": key} for key in remove])
            self._ec2.create_tags(Resources=some, Tags=[{"Key": key, "Value": value} for key, value in tags.items()])


@dataclass(frozen=True)
class VcpuQuota:
    name: str
    code: str
    limit: int
    free: int


class Quotas(Adapter):
    def free_vcpus(self, instance_type: str, spot: bool) -> tuple[str, int] | None:
        """The quota's name and what is left of it; None for a family whose quota we do not know."""
        quota = self.vcpu_quota(instance_type, spot)
        return (quota.name, quota.free) if quota else None

    def vcpu_quota(self, instance_type: str, spot: bool) -> VcpuQuota | None:
        if not (codes := _codes(instance_type)):
            return None
        quota = self._clients.get("service-quotas").get_service_quota(ServiceCode="ec2", QuotaCode=codes[spot])["Quota"]
        used = sum(n for kind, n in Instances(self._clients).running_vcpus(spot).items() if _codes(kind) == codes)
        return VcpuQuota(quota["QuotaName"], codes[spot], int(quota["Value"]), int(quota["Value"]) - used)


def _codes(instance_type: str) -> tuple[str, str] | None:
    return _QUOTAS.get(re.split("[^a-z]", instance_type)[0])
