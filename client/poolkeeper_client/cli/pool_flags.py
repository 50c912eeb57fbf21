"""The flags for a pool's fields."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from poolkeeper_client.cli.documents import Document
from poolkeeper_client.cli.help import flags_under
from poolkeeper_client.cli.node_flags import NodeFlags, files_in
from poolkeeper_client.cli.option_flags import amount
from poolkeeper_client.cli.overlay import listed, map_at, overlay, pairs
from poolkeeper_client.cli.times import seconds
from poolkeeper_client.errors import UsageError

_flag = flags_under("Pool")
# A flag for one of these takes the place of whichever of them the file has.
_ALTERNATIVES = ({"instanceType", "instanceTypes"}, {"subnetId", "subnetIds", "availabilityZones"})


@dataclass
class PoolFlags(NodeFlags):
    kind: Annotated[Literal["self-managed", "managed", "karpenter"] | None, _flag("By default, self-managed.")] = None
    instance_type: Annotated[list[str] | None, _flag("Such as m5.large. Repeatable.", "TYPE")] = None
    size: Annotated[int | None, _flag("How many nodes.", "N")] = None
    min_size: Annotated[int | None, _flag("Lower bound; turns autoscaling on.", "N")] = None
    max_size: Annotated[int | None, _flag("Upper bound; turns autoscaling on.", "N")] = None
    autoscaling: Annotated[bool | None, _flag("Let Cluster Autoscaler size the pool.")] = None
    image: Annotated[str | None, _flag("An AMI's id, latest, release:NAME or ssm:PARAMETER.", "AMI")] = None
    image_family: Annotated[str | None, _flag("Such as al2023, bottlerocket or windows2022.", "NAME")] = None
    label: Annotated[list[str] | None, _flag("Set a node label. Repeatable.", "KEY=VALUE")] = None
    taint: Annotated[list[str] | None, _flag("Set a taint. Repeatable.", "KEY=VALUE:EFFECT")] = None
    tag: Annotated[list[str] | None, _flag("Set an AWS tag. Repeatable.", "KEY=VALUE")] = None
    volume_size: Annotated[int | None, _flag("Of the root volume.", "GIB")] = None
    volume_type: Annotated[str | None, _flag("Such as gp3.", "TYPE")] = None
    encryption_key_arn: Annotated[str | None, _flag("The KMS key of the root volume.", "ARN")] = None
    capacity_type: Annotated[Literal["on-demand", "spot"] | None, _flag("How instances are bought.")] = None
    spot_price: Annotated[str | None, _flag("The most to pay, an hour; implies spot.", "USD")] = None
    subnet: Annotated[list[str] | None, _flag("Repeatable. By default, one in each zone.", "ID")] = None
    zone: Annotated[list[str] | None, _flag("An availability zone. Repeatable.", "ZONE")] = None
    private_networking: Annotated[bool | None, _flag("Choose private subnets, or public ones.")] = None
    security_group: Annotated[list[str] | None, _flag("Beside the cluster's. Repeatable.", "ID")] = None
    use_instance_store: Annotated[bool | None, _flag("Put pods' storage on the local disks.")] = None
    deletion_protection: Annotated[bool | None, _flag("Refuse to delete or prune the pool.")] = None
    node_repair: Annotated[bool | None, _flag("Replace nodes that stay unhealthy.")] = None
    repair_after: Annotated[
        int | None, _flag("How long they must have been so (30m); turns repair on.", "DURATION", parser=seconds)
    ] = None
    repair_max_unhealthy: Annotated[
        str | None, _flag("With more of them, none is replaced (20%); turns repair on.", "N|N%")
    ] = None

    def over(self, body: Document) -> Document:
        bounded = self.min_size is not None or self.max_size is not None
        if bounded and self.autoscaling is False:
            raise UsageError("--min-size and --max-size are bounds for autoscaling, which --no-autoscaling turns off.")
        given = {
            "kind": self.kind,
            "instanceTypes": listed(self.instance_type),
            "size": self.size,
            "autoscaling": {"enabled": bounded or self.autoscaling, "minSize": self.min_size, "maxSize": self.max_size},
            "image": self.image,
            "imageFamily": self.image_family,
            "labels": pairs("--label", listed(self.label)),
            "taints": _with_taints(body, listed(self.taint)),
            # Not split at commas, which a tag may have.
            "tags": pairs("--tag", self.tag),
            "volumeSize": self.volume_size,
            "volumeType": self.volume_type,
            "volumeEncryption": {"encryptionKeyARN": self.encryption_key_arn},
            "capacityType": self.capacity_type,
            "spotPrice": self.spot_price,
            "subnetIds": listed(self.subnet),
            "availabilityZones": listed(self.zone),
            "privateNetworking": self.private_networking,
            "securityGroups": listed(self.security_group),
            "useInstanceStore": self.use_instance_store,
            "deletionProtection": self.deletion_protection,
            "nodeRepair": self._repair(),
        }
        never_empty = {"image": self.image, "image-family": self.image_family, "instance-type": given["instanceTypes"]}
        # To the API these would mean "keep", so `--image "$UNSET"` would succeed and roll nothing.
        for flag, value in never_empty.items():
            if value in ("", []):
                raise UsageError(f"--{flag} is empty.")
        replaced = {name for names in _ALTERNATIVES if any(given.get(each) for each in names) for name in names}
        return super().over(overlay({name: value for name, value in body.items() if name not in replaced}, given))

    def _repair(self) -> Document:
        tuned = overlay({}, {"after": self.repair_after, "maxUnhealthy": amount(self.repair_max_unhealthy)})
        if tuned and self.node_repair is False:
            raise UsageError(
                "--repair-after and --repair-max-unhealthy are for repair, which --no-node-repair turns off."
            )
        return overlay(tuned, {"enabled": bool(tuned) or self.node_repair})


@dataclass
class ChangeFlags(PoolFlags):
    remove_label: Annotated[list[str] | None, _flag("Remove a label. Repeatable.", "KEY")] = None
    remove_taint: Annotated[list[str] | None, _flag("Remove a taint. Repeatable.", "KEY")] = None
    remove_tag: Annotated[list[str] | None, _flag("Remove a tag. Repeatable.", "KEY")] = None
    remove_file: Annotated[list[str] | None, _flag("Remove a file from nodes. Repeatable.", "PATH")] = None

    def over_pool(self, body: Document, read_pool: Callable[[], Document]) -> Document:
        """The API replaces maps and lists whole, so a flag that sets one entry must send the others too."""
        edited = {
            "labels": self.label or self.remove_label,
            "taints": self.taint or self.remove_taint,
            "tags": self.tag or self.remove_tag,
            "files": self.node_file or self.encrypted_file or self.remove_file,
            "nodeRepair": self._repair(),
        }
        missing = [name for name, flags in edited.items() if flags and body.get(name) is None]
        lacks_limits = self.karpenter_limit and map_at(body, "karpenter").get("limits") is None
        if missing or lacks_limits:
            self.over(body)  # a mistyped flag is reported before anything is sent
            pool = read_pool()
            body = body | {name: pool.get(name) for name in missing}
            if lacks_limits:
                body = overlay(body, {"karpenter": {"limits": map_at(pool, "karpenter").get("limits")}})
        if self.remove_file:
            body = body | {"files": [file for file in files_in(body) if file["path"] not in self.remove_file]}
        for name, keys in (("labels", listed(self.remove_label)), ("tags", self.remove_tag)):
            if keys:
                body = body | {name: {key: value for key, value in map_at(body, name).items() if key not in keys}}
        if keys := listed(self.remove_taint):
            body = body | {"taints": [taint for taint in _taints_in(body) if taint.get("key") not in keys]}
        return self.over(body)


def _with_taints(body: Document, texts: list[str] | None) -> list[Document] | None:
    if not texts:
        return None
    taints = _taints_in(body)
    for text in texts:
        if not (parts := re.fullmatch(r"(?P<key>[^=:]+)(=(?P<value>[^:]*))?:(?P<effect>[A-Za-z]+)", text)):
            raise UsageError(f"--taint takes KEY=VALUE:EFFECT or KEY:EFFECT, not {text!r}.")
        new = parts.groupdict("")
        same = [(taint.get("key"), taint.get("effect")) == (new["key"], new["effect"]) for taint in taints]
        place = same.index(True) if True in same else len(taints)
        taints[place : place + 1] = [new]
    return taints


def _taints_in(body: Document) -> list[Document]:
    taints = body.get("taints") or []
    if not isinstance(taints, list) or not all(isinstance(taint, dict) for taint in taints):
        raise UsageError("In the file, taints must be a list of maps with key, value and effect.")
    return list(taints)
