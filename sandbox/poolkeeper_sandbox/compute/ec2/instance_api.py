"""EC2's actions on instances and their tags."""

import base64
import re
from collections.abc import Callable

from moto.ec2.utils import simple_aws_filter_to_re

from poolkeeper_sandbox.compute.calls import AwsError, Call, Document, tag_map
from poolkeeper_sandbox.compute.ec2.fleet import Fleet
from poolkeeper_sandbox.compute.ec2.instances import Instance
from poolkeeper_sandbox.compute.ec2.launches import Launch, template_version
from poolkeeper_sandbox.compute.ec2.network import backend
from poolkeeper_sandbox.compute.ec2.tags import check_tag_count, check_tags
from poolkeeper_sandbox.compute.timeline import now

MAX_FILTER_VALUES = 200
FILTERS: dict[str, Callable[[Instance], list[str]]] = {
    "architecture": lambda i: [i.machine.architecture],
    "availability-zone": lambda i: [i.machine.zone],
    "iam-instance-profile.arn": lambda i: _until_terminated(i, i.profile_arn),
    "image-id": lambda i: [i.machine.image_id],
    "instance.group-id": lambda i: [] if i.state == "terminated" else list(i.machine.security_group_ids),
    "instance-id": lambda i: [i.id],
    "instance-lifecycle": lambda i: ["spot"] if i.spot else [],
    "instance-state-name": lambda i: [i.state],
    "instance-type": lambda i: [i.machine.instance_type],
    "private-dns-name": lambda i: _until_terminated(i, i.machine.private_dns_name),
    "private-ip-address": lambda i: _until_terminated(i, i.machine.private_ip),
    "subnet-id": lambda i: _until_terminated(i, i.subnet.id),
    "tag-key": lambda i: list(i.tags),
    "vpc-id": lambda i: _until_terminated(i, i.subnet.vpc_id),
}


class InstanceApi:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def run_instances(self, call: Call) -> Document:
        launch = _launch(call)
        self._fleet.check(launch)
        _stop_dry_run(call)
        instances: list[Instance] = []
        try:
            for _ in range(call.required("MaxCount")):
                instances.append(self._fleet.launch(launch, instances[0].reservation_id if instances else None))
        except AwsError:
            if len(instances) < call.required("MinCount"):
                for instance in instances:
                    self._fleet.terminate(instance)
                raise
        return next(iter(_reservations(instances)), {})

    def describe_instances(self, call: Call) -> Document:
        _stop_dry_run(call)
        ids, size, filters = (
            call.params.get("InstanceIds"),
            call.params.get("MaxResults"),
            call.params.get("Filters", []),
        )
        if ids and size:
            problem = "The parameter instancesSet cannot be used with the parameter maxResults"
            raise AwsError("InvalidParameterCombination", problem)
        if size is not None and size < 5:
            problem = f"Value ( {size} ) for parameter maxResults is invalid. Expecting a value greater than 5."
            raise AwsError("InvalidParameterValue", problem)
        if sum(len(entry.get("Values", [])) for entry in filters) > MAX_FILTER_VALUES:
            problem = f"The maximum number of filter values specified on a single call is {MAX_FILTER_VALUES}"
            raise AwsError("FilterLimitExceeded", problem)
        found = self._named(call, ids) if ids else [i for i in self._fleet.instances.values() if i.place == call.place]
        for entry in filters:
            found = list(filter(_matcher(entry), found))
        page, token = call.page(found, min(size, 1_000) if size else len(found), "InvalidParameterValue")
        return {"Reservations": _reservations(list(page)), "NextToken": token}

    def describe_instance_status(self, call: Call) -> Document:
        """Of running instances only, as by default."""
        if len(ids := call.params.get("InstanceIds") or []) > 100:
            raise AwsError("InvalidParameterValue", "The maximum number of instance IDs is 100.")
        found = self._named(call, ids) if ids else [i for i in self._fleet.instances.values() if i.place == call.place]
        return {"InstanceStatuses": [self._status_of(instance) for instance in found if instance.state == "running"]}

    def _status_of(self, instance: Instance) -> Document:
        faults, passing = (
            self._fleet.faults,
            {"Status": "ok", "Details": [{"Name": "reachability", "Status": "passed"}]},
        )
        status: Document = {"InstanceId": instance.id, "InstanceStatus": passing, "SystemStatus": passing}
        if since := faults.impaired_since.get(instance.id):
            failed = {"Name": "reachability", "Status": "failed", "ImpairedSince": since}
            status["SystemStatus"] = {"Status": "impaired", "Details": [failed]}
        if instance.id in faults.retiring:
            status["Events"] = [
                {"Code": "instance-stop", "Description": "The instance is running on degraded hardware"}
            ]
        return status

    def terminate_instances(self, call: Call) -> Document:
        instances, changes = self._named(call, call.required("InstanceIds")), []
        _stop_dry_run(call)
        for instance in instances:
            before = instance.describe_state()
            self._fleet.terminate(instance)
            changes.append(
                {"InstanceId": instance.id, "PreviousState": before, "CurrentState": instance.describe_state()}
            )
        return {"TerminatingInstances": changes}

    def get_console_output(self, call: Call) -> Document:
        [instance] = self._named(call, [call.required("InstanceId")])
        output = base64.b64encode("".join(f"{line}\n" for line in instance.console).encode()).decode()
        return {"InstanceId": instance.id, "Timestamp": now(), "Output": output or None}

    def create_tags(self, call: Call) -> Document:
        ec2, resources, tags = backend(call.place), call.required("Resources"), tag_map(call.required("Tags"))
        check_tags(tags, "InvalidParameterValue")
        self._named(call, [resource for resource in resources if resource.startswith("i-")])
        ec2.do_resources_exist(resources)
        for resource in resources:
            check_tag_count(ec2.tags[resource] | tags, "TagLimitExceeded")
        _stop_dry_run(call)
        for resource in resources:
            ec2.tags[resource] |= tags
        return {}

    def _named(self, call: Call, ids: list[str]) -> list[Instance]:
        if malformed := [name for name in ids if not re.fullmatch(r"i-([0-9a-f]{8}|[0-9a-f]{17})", name)]:
            raise AwsError("InvalidInstanceID.Malformed", f'Invalid id: "{malformed[0]}"')
        if missing := [name for name in ids if not self._fleet.find(call.place, name)]:
            raise AwsError("InvalidInstanceID.NotFound", f"The instance ID '{', '.join(missing)}' does not exist")
        return [self._fleet.instances[name] for name in dict.fromkeys(ids)]


def _launch(call: Call) -> Launch:
    data = call.params
    if "LaunchTemplate" in data:
        data = template_version(call.place, data["LaunchTemplate"]).data | data
    interface: Document = next(iter(data.get("NetworkInterfaces", [])), {})
    subnet_id = data.get("SubnetId") or interface.get("SubnetId")
    if not subnet_id:
        raise AwsError("VPCIdNotSpecified", "No default VPC for this user. Please specify a subnet.")
    spot = data.get("InstanceMarketOptions", {}).get("MarketType") == "spot"
    return Launch(call.place, data, data.get("InstanceType", "m1.small"), subnet_id, spot)


def _stop_dry_run(call: Call) -> None:
    if call.params.get("DryRun"):
        raise AwsError("DryRunOperation", "Request would have succeeded, but DryRun flag is set.")


def _until_terminated(instance: Instance, value: str) -> list[str]:
    return [] if instance.state == "terminated" else [value]


def _matcher(entry: Document) -> Callable[[Instance], bool]:
    name, wanted = entry.get("Name", ""), entry.get("Values", [])
    if name not in FILTERS and not name.startswith("tag:"):
        raise AwsError("InvalidParameterValue", f"The filter '{name}' is invalid")
    patterns = [re.compile(simple_aws_filter_to_re(value)) for value in wanted if "*" in value or "?" in value]
    key = name.removeprefix("tag:")
    read = FILTERS.get(name, lambda instance: [instance.tags[key]] if key in instance.tags else [])
    return lambda instance: any(v in wanted or any(p.fullmatch(v) for p in patterns) for v in read(instance))


def _reservations(instances: list[Instance]) -> list[Document]:
    reservations: dict[str, Document] = {}
    for instance in instances:
        empty = {"ReservationId": instance.reservation_id, "OwnerId": instance.place.account, "Instances": []}
        reservations.setdefault(instance.reservation_id, empty)["Instances"].append(instance.describe())
    return list(reservations.values())
