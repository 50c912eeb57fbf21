"""Resources that are created by calling the service's API, as CloudFormation does."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from moto.iam.models import iam_backends

from poolkeeper_sandbox.serverless.deployment.monitoring_resources import MONITORING_RESOURCES
from poolkeeper_sandbox.serverless.deployment.resource import Clients, Created, Resource, call

_MANAGED_POLICY_CHARACTERS = 6_144


def _versioned(policy: dict[str, Any]) -> dict[str, Any]:
    """IAM takes a document without a version, as SAM writes them; moto does not."""
    return policy | {"PolicyDocument": {"Version": "2012-10-17"} | policy["PolicyDocument"]}


def _role(client: Clients, role: Resource) -> Created:
    name = role.name("RoleName")
    created = call(client("iam"), "create_role", role.properties, RoleName=name)["Role"]
    for policy in role.properties.get("Policies", []):
        call(client("iam"), "put_role_policy", _versioned(policy), RoleName=name)
    for arn in role.properties.get("ManagedPolicyArns", []):
        # moto has AWS's own policies only after loading all of them, which takes seconds.
        if not arn.startswith("arn:aws:iam::aws:"):
            client("iam").attach_role_policy(RoleName=name, PolicyArn=arn)
    return Created(name, {"Arn": created["Arn"], "RoleId": created["RoleId"]})


def _managed_policy(client: Clients, policy: Resource) -> Created:
    iam, name, roles = client("iam"), policy.name("ManagedPolicyName", 128), policy.properties.get("Roles", [])
    path = policy.properties.get("Path", "/")
    arn = f"arn:{policy.place.partition}:iam::{policy.place.account}:policy{path}{name}"
    if len("".join(json.dumps(policy.properties["PolicyDocument"]).split())) > _MANAGED_POLICY_CHARACTERS:
        raise ValueError(f"Cannot exceed quota for PolicySize: {_MANAGED_POLICY_CHARACTERS}")
    if policy.exists:
        before = iam.get_policy(PolicyArn=arn)["Policy"]["DefaultVersionId"]
        call(iam, "create_policy_version", _versioned(policy.properties), PolicyArn=arn, SetAsDefault=True)
        iam.delete_policy_version(PolicyArn=arn, VersionId=before)
    else:
        call(iam, "create_policy", _versioned(policy.properties), PolicyName=name)
    for role in roles:
        iam.attach_role_policy(RoleName=role, PolicyArn=arn)

    def remove() -> None:
        for role in roles:
            iam.detach_role_policy(RoleName=role, PolicyArn=arn)
        if iam.get_policy(PolicyArn=arn)["Policy"]["AttachmentCount"]:
            raise ValueError("Cannot delete a policy attached to entities.")
        bounded = iam_backends[policy.place.account][policy.place.partition].roles.values()
        if any(role.permissions_boundary_arn == arn for role in list(bounded)):
            raise ValueError("Cannot delete a policy used as a permissions boundary.")
        iam.delete_policy(PolicyArn=arn)

    return Created(arn, {"PolicyArn": arn}, remove)


def _inline_policy(client: Clients, policy: Resource) -> Created:
    name, roles = policy.name("PolicyName"), policy.properties.get("Roles") or [policy.properties["RoleName"]]
    for role in roles:
        call(client("iam"), "put_role_policy", _versioned(policy.properties), RoleName=role)
    return Created(name, {}, lambda: [client("iam").delete_role_policy(RoleName=r, PolicyName=name) for r in roles])


def _table(client: Clients, table: Resource) -> Created:
    name, properties = table.name("TableName", 255), dict(table.properties)
    if stream := properties.get("StreamSpecification"):
        properties["StreamSpecification"] = stream | {"StreamEnabled": True}
    if encryption := properties.get("SSESpecification"):
        properties["SSESpecification"] = encryption | {"Enabled": encryption["SSEEnabled"]}
    created = call(client("dynamodb"), "create_table", properties, TableName=name)["TableDescription"]
    if "TimeToLiveSpecification" in properties:
        call(client("dynamodb"), "update_time_to_live", properties, TableName=name)
    if "PointInTimeRecoverySpecification" in properties:
        call(client("dynamodb"), "update_continuous_backups", properties, TableName=name)
    attributes = {"Arn": created["TableArn"]} | ({"StreamArn": created["LatestStreamArn"]} if stream else {})
    return Created(name, attributes, partial(client("dynamodb").delete_table, TableName=name))


def _queue(client: Clients, queue: Resource) -> Created:
    name = queue.name("QueueName", 80)
    attributes = {key: value for key, value in queue.properties.items() if key not in ("QueueName", "Tags")}
    url = call(client("sqs"), "create_queue", {}, QueueName=name, Attributes=attributes)["QueueUrl"]
    described = {"Arn": queue.place.arn("sqs", name), "QueueName": name, "QueueUrl": url}
    return Created(url, described, partial(client("sqs").delete_queue, QueueUrl=url))


def _queue_policy(client: Clients, policy: Resource) -> Created:
    attributes = {"Policy": policy.properties["PolicyDocument"]}
    for url in policy.properties["Queues"]:
        call(client("sqs"), "set_queue_attributes", {}, QueueUrl=url, Attributes=attributes)
    return Created(policy.name("Id"))


def _event_bus(client: Clients, bus: Resource) -> Created:
    events, name = client("events"), bus.properties["Name"]
    arn = call(events, "create_event_bus", bus.properties)["EventBusArn"]
    if "Policy" in bus.properties:
        call(events, "put_permission", bus.properties, EventBusName=name)

    def remove() -> None:
        if events.list_rules(EventBusName=name)["Rules"]:
            raise ValueError(f"The event bus {name} cannot be deleted, because it has rules.")
        events.delete_event_bus(Name=name)

    return Created(name, {"Arn": arn, "Name": name}, remove)


def _event_bus_policy(client: Clients, policy: Resource) -> Created:
    """Each resource is one statement of the bus's policy."""
    events, properties = client("events"), policy.properties
    bus, sid = properties.get("EventBusName", "default"), properties["StatementId"]
    if "Statement" in properties:
        document = json.loads(events.describe_event_bus(Name=bus).get("Policy") or "{}")
        others = [statement for statement in document.get("Statement", []) if statement.get("Sid") != sid]
        properties = {
            "Policy": {"Version": "2012-10-17", "Statement": [*others, properties["Statement"] | {"Sid": sid}]}
        }
    call(events, "put_permission", properties, EventBusName=bus)
    return Created(sid, {}, partial(events.remove_permission, EventBusName=bus, StatementId=sid))


def _schedule_group(client: Clients, group: Resource) -> Created:
    name = group.name("Name")
    arn = client("scheduler").create_schedule_group(Name=name)["ScheduleGroupArn"]
    return Created(name, {"Arn": arn}, partial(client("scheduler").delete_schedule_group, Name=name))


def _bucket(client: Clients, bucket: Resource) -> Created:
    name, properties = bucket.name("BucketName", 63).lower(), bucket.properties
    client("s3").create_bucket(Bucket=name)
    if "PublicAccessBlockConfiguration" in properties:
        call(client("s3"), "put_public_access_block", properties, Bucket=name)
    if "VersioningConfiguration" in properties:
        call(client("s3"), "put_bucket_versioning", properties, Bucket=name)
    if encryption := properties.get("BucketEncryption"):
        defaults = [rule["ServerSideEncryptionByDefault"] for rule in encryption["ServerSideEncryptionConfiguration"]]
        rules = {"Rules": [{"ApplyServerSideEncryptionByDefault": default} for default in defaults]}
        call(client("s3"), "put_bucket_encryption", {"ServerSideEncryptionConfiguration": rules}, Bucket=name)
    domains = {
        "DomainName": f"{name}.s3.amazonaws.com",
        "RegionalDomainName": f"{name}.s3.{bucket.place.region}.amazonaws.com",
    }
    return Created(name, {"Arn": f"arn:aws:s3:::{name}"} | domains)


def _bucket_policy(client: Clients, policy: Resource) -> Created:
    call(client("s3"), "put_bucket_policy", policy.properties, Policy=policy.properties["PolicyDocument"])
    return Created(policy.properties["Bucket"])


PLAIN_RESOURCES: dict[str, Callable[[Clients, Resource], Created]] = MONITORING_RESOURCES | {
    "AWS::DynamoDB::Table": _table,
    "AWS::Events::EventBus": _event_bus,
    "AWS::Events::EventBusPolicy": _event_bus_policy,
    "AWS::IAM::ManagedPolicy": _managed_policy,
    "AWS::IAM::Policy": _inline_policy,
    "AWS::IAM::Role": _role,
    "AWS::IAM::RolePolicy": _inline_policy,
    "AWS::S3::Bucket": _bucket,
    "AWS::S3::BucketPolicy": _bucket_policy,
    "AWS::Scheduler::ScheduleGroup": _schedule_group,
    "AWS::SQS::Queue": _queue,
    "AWS::SQS::QueuePolicy": _queue_policy,
}
