"""What IAM would know of a call's resources at the time of the call. It is read through the services' own APIs."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from email.message import Message
from functools import cache
from typing import Any
from urllib.parse import urlencode

import botocore.session
from botocore import parsers, serialize

from poolkeeper_sandbox.compute.calls import Document, tag_map
from poolkeeper_sandbox.compute.roles import find_role
from poolkeeper_sandbox.serverless.audit.roles import roles_named_in
from poolkeeper_sandbox.serverless.loopback import Reply, Request

Perform = Callable[[str, str, Request], Reply]

_IDS = ("InstanceId", "NetworkInterfaceId", "GroupId", "VolumeId")


@cache
def _model(service: str) -> Any:
    return botocore.session.get_session().get_service_model(service)


@dataclass(frozen=True)
class Facts:
    perform: Perform
    access_key_id: str
    role: str
    region: str

    def about(self, service: str, action: str, given: Document) -> Document:
        if service == "sts" and (role := find_role(given.get("RoleArn", ""))):
            return {"tags": tag_map(role.tags)}
        if service == "iam":
            return {"roles": roles_named_in(json.dumps(given), self.role)}
        if action.startswith(("Describe", "List", "GetTemplate")):
            return {}
        if "KeyId" in given:
            return self._key(given["KeyId"])
        if service == "cloudformation":
            return self._stack(given)
        if service == "autoscaling" and "InstanceId" not in given:
            return self._group(given.get("AutoScalingGroupName") or given["Tags"][0]["ResourceId"], action)
        if service in ("autoscaling", "ec2", "ssm"):
            ids = given.get("ResourceId") or given.get("InstanceIds") or [given[key] for key in _IDS if key in given]
            found: Document = {"tags": {resource: self._ec2_tags(resource) for resource in ids}}
            if service == "autoscaling" and (name := found["tags"][ids[0]].get("aws:autoscaling:groupName")):
                found |= self._group(name, action)
            return found
        return {}

    def _stack(self, given: Document) -> Document:
        found = {"roles": roles_named_in(given.get("TemplateBody", ""), self.role)}
        for stack in self._ask("cloudformation", "DescribeStacks", StackName=given["StackName"]).get("Stacks", []):
            found |= {"arn": stack["StackId"], "tags": tag_map(stack.get("Tags"))}
        return found

    def _group(self, name: str, action: str) -> Document:
        groups = self._ask("autoscaling", "DescribeAutoScalingGroups", AutoScalingGroupNames=[name])
        for group in groups["AutoScalingGroups"]:
            return {"groupTags": tag_map(group.get("Tags"))} | (
                self._launch(group) if action == "LaunchInstances" else {}
            )
        return {}

    def _launch(self, group: Document) -> Document:
        mixed = group.get("MixedInstancesPolicy", {}).get("LaunchTemplate", {})
        template = group.get("LaunchTemplate") or mixed["LaunchTemplateSpecification"]
        wanted = {"LaunchTemplateId": template["LaunchTemplateId"], "Versions": [template["Version"]]}
        for version in self._ask("ec2", "DescribeLaunchTemplateVersions", **wanted).get("LaunchTemplateVersions", []):
            data = {key: value for key, value in version["LaunchTemplateData"].items() if key != "UserData"}
            return {"launch": data, "roles": roles_named_in(json.dumps(data), self.role)}
        return {}

    def _ec2_tags(self, resource: str) -> dict[str, str]:
        described = self._ask("ec2", "DescribeTags", Filters=[{"Name": "resource-id", "Values": [resource]}])
        return tag_map(described.get("Tags"))

    def _key(self, key: str) -> Document:
        tags = self._ask("kms", "ListResourceTags", KeyId=key).get("Tags", [])
        return {"tags": {tag["TagKey"]: tag["TagValue"] for tag in tags}}

    def _ask(self, service: str, action: str, **given: Any) -> Document:
        """A refusal comes back as a document without the expected members."""
        model = _model(service)
        operation = model.operation_model(action)
        sent = serialize.create_serializer(model.protocol).serialize_to_request(given, operation)
        headers, scope = Message(), f"{self.access_key_id}/20000101/{self.region}/{service}/aws4_request"
        signature = f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"
        for name, value in (sent["headers"] | {"Host": "127.0.0.1", "Authorization": signature}).items():
            headers[name] = value
        body = urlencode(sent["body"]).encode() if isinstance(sent["body"], dict) else sent["body"]
        reply = self.perform(service, action, Request("POST", "/", "", headers, body))
        received: Any = {"status_code": reply.status, "headers": dict(reply.headers), "body": reply.body}
        return dict(parsers.create_parser(model.protocol).parse(received, operation.output_shape))
