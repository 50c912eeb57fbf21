"""Every instance, from the search for capacity to the end of its life."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from poolkeeper_sandbox.compute.calls import AwsError, Place
from poolkeeper_sandbox.compute.ec2.account_defaults import AWS_KEY, AccountDefaults
from poolkeeper_sandbox.compute.ec2.images import Images
from poolkeeper_sandbox.compute.ec2.instance_types import InstanceType, zones_offering
from poolkeeper_sandbox.compute.ec2.instances import Instance
from poolkeeper_sandbox.compute.ec2.launches import Blueprint, Launch, check_launch, check_tags_in_metadata
from poolkeeper_sandbox.compute.ec2.placement import check_room_in_group, check_room_in_reservation
from poolkeeper_sandbox.compute.ec2.public_images import FAMILIES
from poolkeeper_sandbox.compute.ec2.quotas import quota_code
from poolkeeper_sandbox.compute.faults import Faults
from poolkeeper_sandbox.compute.timeline import Timeline

BOOT_SECONDS = 0.3
SHUTDOWN_SECONDS = 0.3
VISIBLE_AFTER_TERMINATION_SECONDS = 3_600
# AWS keeps the first four addresses of a subnet, and the last.
FIRST_HOST = 4


class LaunchRights(Protocol):
    """What IAM and KMS say about whoever asks for a launch."""

    def check_spot(self, launch: Launch) -> None: ...

    def may_use_key(self, launch: Launch, key: str) -> bool: ...


class Fleet:
    def __init__(self, timeline: Timeline, images: Images, faults: Faults) -> None:
        self.instances: dict[str, Instance] = {}
        # Both are called under the lock.
        self.on_running: list[Callable[[Instance], None]] = []
        self.on_terminated: list[Callable[[Instance], None]] = []
        self._timeline = timeline
        self._images = images
        self.faults = faults
        self.defaults = AccountDefaults()
        self.rights: LaunchRights | None = None
        self._last_host: dict[str, int] = {}

    def find(self, place: Place, instance_id: str) -> Instance | None:
        instance = self.instances.get(instance_id)
        return instance if instance and instance.place == place else None

    def check(self, launch: Launch) -> Blueprint:
        return check_launch(launch, self._images)

    def launch(self, launch: Launch, reservation_id: str | None = None) -> Instance:
        blueprint = self.check(launch)
        check_tags_in_metadata(launch, blueprint, self.defaults.metadata[launch.place])
        if self.rights and launch.spot:
            self.rights.check_spot(launch)
        self._check_zone(launch, blueprint.subnet.availability_zone)
        self._check_quota(launch, blueprint.instance_type)
        self._check_placement(launch, blueprint)
        instance = Instance(launch, blueprint, self._free_address(blueprint.subnet), reservation_id)
        self.instances[instance.id] = instance
        if instance.capacity_reservation:
            instance.capacity_reservation["AvailableInstanceCount"] -= 1
        # EC2 accepts the launch before it makes the volumes, so a key that it cannot use ends a pending instance.
        fate = self._booted if self._may_encrypt(launch, blueprint) else self.terminate
        self._timeline.after(BOOT_SECONDS, partial(fate, instance))
        return instance

    def terminate(self, instance: Instance) -> None:
        if instance.state not in ("shutting-down", "terminated"):
            instance.enter("shutting-down")
            self._timeline.after(SHUTDOWN_SECONDS, partial(self._shut_down, instance))

    def _may_encrypt(self, launch: Launch, blueprint: Blueprint) -> bool:
        default = self.defaults.ebs_keys.get(launch.place, AWS_KEY)
        keys = {volume.get("KmsKeyId") or default for volume in blueprint.volumes.values() if volume.get("Encrypted")}
        return not self.rights or all(self.rights.may_use_key(launch, key) for key in keys - {AWS_KEY})

    def _booted(self, instance: Instance) -> None:
        if instance.state == "pending":
            instance.enter("running")
            machine = instance.machine
            instance.console.append(f"{FAMILIES[machine.image_family].title} on {machine.instance_type}: booted")
            for listener in self.on_running:
                listener(instance)

    def _shut_down(self, instance: Instance) -> None:
        instance.enter("terminated")
        if instance.capacity_reservation:
            instance.capacity_reservation["AvailableInstanceCount"] += 1
        for listener in self.on_terminated:
            listener(instance)
        self._timeline.after(VISIBLE_AFTER_TERMINATION_SECONDS, lambda: self.instances.pop(instance.id).erase())

    def _check_zone(self, launch: Launch, zone: str) -> None:
        name = launch.instance_type
        if zone not in (offered := zones_offering(launch.place.region, name)):
            raise AwsError(
                "Unsupported",
                f"Your requested instance type ({name}) is not supported in your requested Availability Zone ({zone}). "
                f"Please retry your request by not specifying an Availability Zone or choosing {', '.join(offered)}.",
            )
        if self.faults.out_of_stock(zone, name):
            raise AwsError(
                "InsufficientInstanceCapacity",
                f"We currently do not have sufficient {name} capacity in the Availability Zone you requested ({zone}). "
                "Our system will be working on provisioning additional capacity.",
            )

    def _check_placement(self, launch: Launch, blueprint: Blueprint) -> None:
        zone = blueprint.subnet.availability_zone
        if group := blueprint.placement_group:
            members = [i for i in self.instances.values() if i.alive and i.placement_group is group]
            check_room_in_group(group, zone, [member.machine.zone for member in members])
        if blueprint.reservation:
            check_room_in_reservation(blueprint.reservation, zone, blueprint.instance_type, launch.spot)

    def _check_quota(self, launch: Launch, kind: InstanceType) -> None:
        bucket, limit = (launch.place, quota_code(kind.name, launch.spot)), self.faults.vcpu_quota
        used = sum(i.machine.vcpus for i in self.instances.values() if i.alive and (i.place, i.quota_code) == bucket)
        if used + kind.vcpus <= limit:
            return
        if launch.spot:
            raise AwsError("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded.")
        raise AwsError(
            "VcpuLimitExceeded",
            f"You have requested more vCPU capacity than your current vCPU limit of {limit} allows for the instance "
            "bucket that the specified instance type belongs to.",
        )

    def _free_address(self, subnet: Any) -> str:
        """Goes round the subnet, so that a new node seldom takes the name of one that has just left."""
        hosts, last = subnet.cidr.num_addresses - FIRST_HOST - 1, self._last_host.get(subnet.id, -1)
        taken = {nic.private_ip_address for nic in subnet.ec2_backend.enis.values() if nic.subnet is subnet}
        for step in range(1, hosts + 1):
            host = (last + step) % hosts
            if (address := str(subnet.cidr[FIRST_HOST + host])) not in taken:
                self._last_host[subnet.id] = host
                return address
        raise AwsError(
            "InsufficientFreeAddressesInSubnet",
            f"There are not enough free addresses in subnet '{subnet.id}' to satisfy the request.",
        )
