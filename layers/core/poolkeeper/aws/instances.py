"""EC2 instances."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from poolkeeper.aws.clients import Clients, chunks
from poolkeeper.aws.errors import tolerating
from poolkeeper.domain.inventory.nodes import Instance
from poolkeeper.domain.names import CLUSTER_TAG, CONFIG_TAG, POOL_TAG

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client


class Instances:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    @property
    def _api(self) -> "EC2Client":
        client: EC2Client = self._clients.get("ec2")
        return client

    def of_groups(self, groups: Sequence[str]) -> dict[str, Instance]:
        return self._running({"aws:autoscaling:groupName": groups})

    def of_pool(self, cluster: str, pool: str) -> dict[str, Instance]:
        return self._running({CLUSTER_TAG: [cluster], POOL_TAG: [pool]})

    def _running(self, tags: Mapping[str, Sequence[str]]) -> dict[str, Instance]:
        """Those that have not begun to shut down."""
        filters = {f"tag:{key}": values for key, values in tags.items()}
        filters["instance-state-name"] = ["pending", "running", "stopping", "stopped"]
        pages = self._api.get_paginator("describe_instances").paginate(
            Filters=[{"Name": name, "Values": list(values)} for name, values in filters.items()],
            PaginationConfig={"PageSize": 1000},
        )
        return {
            instance["InstanceId"]: Instance(
                id=instance["InstanceId"],
                image=instance["ImageId"],
                instance_type=instance["InstanceType"],
                launched_at=instance["LaunchTime"].timestamp(),
                config_hash=next((t["Value"] for t in instance.get("Tags", []) if t["Key"] == CONFIG_TAG), None),
                # Other attached volumes belong to pods.
                volume_ids=tuple(
                    device["Ebs"]["VolumeId"]
                    for device in instance.get("BlockDeviceMappings", [])
                    if "Ebs" in device and device["DeviceName"] == instance.get("RootDeviceName")
                ),
            )
            for instance in pages.search("Reservations[].Instances[]")
        }

    def tags_of(self, instance: str) -> dict[str, str]:
        """Empty if EC2 does not know it."""
        reply = self._api.describe_instances(Filters=[{"Name": "instance-id", "Values": [instance]}])
        found = (each for reservation in reply["Reservations"] for each in reservation["Instances"])
        return {tag["Key"]: tag["Value"] for each in found for tag in each.get("Tags", [])}

    def is_running(self, instance: str) -> bool:
        reply = self._api.describe_instances(Filters=[{"Name": "instance-id", "Values": [instance]}])
        found = (each for reservation in reply["Reservations"] for each in reservation["Instances"])
        return any(each["State"]["Name"] in ("pending", "running") for each in found)

    def running_vcpus(self, spot: bool) -> dict[str, int]:
        """By instance type, across the account and region."""
        pages = self._api.get_paginator("describe_instances").paginate(
            Filters=[{"Name": "instance-state-name", "Values": ["pending", "running"]}],
            PaginationConfig={"PageSize": 1000},
        )
        vcpus: dict[str, int] = {}
        for instance in pages.search("Reservations[].Instances[]"):
            # A capacity block has a lifecycle of its own, and counts towards neither quota.
            if (lifecycle := instance.get("InstanceLifecycle")) != "capacity-block" and (lifecycle == "spot") == spot:
                cpu, kind = instance.get("CpuOptions", {}), instance["InstanceType"]
                vcpus[kind] = vcpus.get(kind, 0) + cpu.get("CoreCount", 0) * cpu.get("ThreadsPerCore", 1)
        return vcpus

    def console_output(self, instance: str) -> str:
        with tolerating("InvalidInstanceID.NotFound"):
            with tolerating("UnsupportedOperation"):  # only Nitro instances have the latest
                return self._api.get_console_output(InstanceId=instance, Latest=True).get("Output", "")
            return self._api.get_console_output(InstanceId=instance).get("Output", "")
        return ""

    def retag(self, resources: Sequence[str], tags: Mapping[str, str], remove: Sequence[str]) -> None:
        for some in chunks(resources, 500):
            if remove:
                self._api.delete_tags(Resources=some, Tags=[{"Key": key} for key in remove])
            self._api.create_tags(Resources=some, Tags=[{"Key": key, "Value": value} for key, value in tags.items()])
