"""One instance: moto's record of it, so that volumes, interfaces and tags work, and what moto does not keep."""

from collections import deque
from typing import Any

from moto.core.types import Base64EncodedString
from moto.ec2.models.instances import Instance as MotoInstance
from moto.ec2.models.instances import InstanceState, Reservation
from moto.ec2.utils import random_reservation_id

from poolkeeper_sandbox.compute.calls import Document, tag_list
from poolkeeper_sandbox.compute.ec2.launches import Blueprint, Launch
from poolkeeper_sandbox.compute.ec2.network import backend
from poolkeeper_sandbox.compute.ec2.public_images import FAMILIES
from poolkeeper_sandbox.compute.ec2.quotas import quota_code
from poolkeeper_sandbox.machine import Machine

STATE_CODES = {"pending": 0, "running": 16, "shutting-down": 32, "terminated": 48}
CONSOLE_LINES = 1_000


class Instance:
    def __init__(self, launch: Launch, blueprint: Blueprint, address: str, reservation_id: str | None) -> None:
        self.place = launch.place
        self.spot = launch.spot
        self.subnet = blueprint.subnet
        self.profile_arn: str = blueprint.profile.arn if blueprint.profile else ""
        self.placement_group = blueprint.placement_group
        self.capacity_reservation = blueprint.reservation
        self.quota_code = quota_code(launch.instance_type, launch.spot)
        self.console: deque[str] = deque(maxlen=CONSOLE_LINES)
        self.reservation_id: str = reservation_id or random_reservation_id()
        self._blueprint = blueprint
        self._ec2 = backend(launch.place)
        self._record = self._create_record(launch, address)
        self.id: str = self._record.id
        # moto would count the tags that begin with `aws:` against the limit, which EC2 does not.
        self._ec2.tags[self.id] |= blueprint.instance_tags
        self._attach_volumes()
        self.enter("pending")
        self.machine = self._machine(address)

    @property
    def state(self) -> str:
        return str(self._record.state)

    @property
    def alive(self) -> bool:
        return self.state in ("pending", "running")

    @property
    def tags(self) -> dict[str, str]:
        tags: dict[str, str] = self._ec2.tags[self.id]
        return tags

    def enter(self, state: str) -> None:
        if state == "terminated":
            self._record.terminate()
            self.subnet.del_subnet_ip(self.machine.private_ip)
            # Or moto would free the address again when the record is collected, whoever holds it by then.
            self._record._private_ips.clear()
        self._record._state = InstanceState(state, STATE_CODES[state])

    def erase(self) -> None:
        self._ec2.reservations[self.reservation_id].instances.remove(self._record)
        if not self._ec2.reservations[self.reservation_id].instances:
            del self._ec2.reservations[self.reservation_id]
        self._ec2.tags.pop(self.id, None)

    def describe_state(self) -> Document:
        return {"Code": self._record.state_code, "Name": self.state}

    def describe(self) -> Document:
        record, machine, profile = self._record, self.machine, self._blueprint.profile
        threads = self._blueprint.instance_type.threads_per_core
        lasting = {
            "InstanceId": self.id,
            "ImageId": machine.image_id,
            "InstanceType": machine.instance_type,
            "InstanceLifecycle": "spot" if self.spot else None,
            "Architecture": machine.architecture,
            "CpuOptions": {"CoreCount": machine.vcpus // threads, "ThreadsPerCore": threads},
            "State": self.describe_state(),
            "StateTransitionReason": record.state_transition_reason,
            "LaunchTime": record.launch_time.replace(microsecond=0),
            "Placement": {
                "AvailabilityZone": machine.zone,
                "Tenancy": "default",
                "GroupName": self.placement_group and self.placement_group["GroupName"],
            },
            "CapacityReservationId": self.capacity_reservation and self.capacity_reservation["CapacityReservationId"],
            "KeyName": record.key_name,
            "Platform": "windows" if machine.image_family == "windows" else None,
            "RootDeviceName": FAMILIES[machine.image_family].root_device,
            "RootDeviceType": "ebs",
            "BlockDeviceMappings": [_attachment(*entry) for entry in record.block_device_mapping.items()],
            "MetadataOptions": {
                "HttpTokens": record.metadata_options.http_tokens,
                "HttpEndpoint": record.metadata_options.http_endpoint,
                "HttpPutResponseHopLimit": record.metadata_options.http_put_response_hop_limit,
            },
            "Tags": tag_list(self.tags) or None,
        }
        if self.state == "terminated":
            return lasting | {"PrivateDnsName": "", "SecurityGroups": [], "NetworkInterfaces": []}
        return lasting | {
            "PrivateDnsName": machine.private_dns_name,
            "PrivateIpAddress": machine.private_ip,
            "PublicIpAddress": record.public_ip,
            "SubnetId": self.subnet.id,
            "VpcId": self.subnet.vpc_id,
            "IamInstanceProfile": profile and {"Arn": profile.arn, "Id": profile.id},
            "SecurityGroups": [{"GroupId": group.id, "GroupName": group.name} for group in record.security_groups],
            "NetworkInterfaces": [{"NetworkInterfaceId": nic.id} for nic in record.nics.values()],
        }

    def _create_record(self, launch: Launch, address: str) -> Any:
        record = MotoInstance(
            self._ec2,
            self._blueprint.image.id,
            Base64EncodedString(str(launch.data.get("UserData") or "")),
            self._blueprint.security_groups,
            instance_type=launch.instance_type,
            region_name=self.place.region,
            subnet_id=self.subnet.id,
            key_name=launch.data.get("KeyName"),
            private_ip=address,
            associate_public_ip=self._blueprint.public_address,
            nics=[{"DeviceIndex": 0, "DeleteOnTermination": True}],
            metadata_options=launch.data.get("MetadataOptions"),
            lifecycle="spot" if launch.spot else None,
        )
        reservation = Reservation(self.reservation_id, self.place.account)
        self._ec2.reservations.setdefault(self.reservation_id, reservation).instances.append(record)
        return record

    def _attach_volumes(self) -> None:
        for device, wanted in self._blueprint.volumes.items():
            volume = self._ec2.create_volume(
                size=wanted["VolumeSize"],
                zone_name=self.subnet.availability_zone,
                encrypted=wanted.get("Encrypted", False),
                kms_key_id=wanted.get("KmsKeyId"),
                volume_type=wanted["VolumeType"],
                iops=wanted.get("Iops"),
                throughput=wanted.get("Throughput"),
            )
            volume.add_tags(self._blueprint.volume_tags)
            transient = wanted.get("DeleteOnTermination", True)
            # moto keeps this only with the instance, but DescribeVolumes shows it too.
            self._ec2.attach_volume(volume.id, self.id, device, transient).delete_on_termination = transient

    def _machine(self, address: str) -> Machine:
        image, kind, profile = self._blueprint.image, self._blueprint.instance_type, self._blueprint.profile
        return Machine(
            instance_id=self.id,
            account=self.place.account,
            region=self.place.region,
            zone=self.subnet.availability_zone,
            private_dns_name=self._record.private_dns_name,
            private_ip=address,
            instance_type=kind.name,
            architecture=image.architecture,
            vcpus=kind.vcpus,
            memory_mib=kind.memory_mib,
            gpus=kind.gpus if "nvidia" in image.drivers else 0,
            neuron_devices=kind.neuron_devices if "neuron" in image.drivers else 0,
            max_pods=kind.max_pods,
            image_id=image.id,
            image_architecture=image.architecture,
            image_behaviour=image.behaviour,
            image_kubernetes_version=image.kubernetes_version,
            image_family=image.family,
            security_group_ids=tuple(group.id for group in self._blueprint.security_groups),
            user_data=self._blueprint.user_data,
            role_arn=profile.roles[0].arn if profile and profile.roles else None,
        )


def _attachment(device: str, block: Any) -> Document:
    volume = {"VolumeId": block.volume_id, "Status": "attached", "AttachTime": block.attach_time}
    return {"DeviceName": device, "Ebs": volume | {"DeleteOnTermination": block.delete_on_termination}}
