"""Stacks, their events and their change sets, and CloudTrail's record of who changed them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from poolkeeper.aws.clients import Adapter, paged
from poolkeeper.aws.errors import tolerating
from poolkeeper.domain.views import PoolEvent, StackResource
from poolkeeper.stacks.template import Template, body_of

_OPENS_AN_OPERATION = ("CREATE_IN_PROGRESS", "UPDATE_IN_PROGRESS", "DELETE_IN_PROGRESS", "IMPORT_IN_PROGRESS")
# Reads can fill a page. CloudTrail allows two lookups a second, so the search cannot go far back.
_PAGES = 4
_EARLY_VALIDATION = re.compile("EarlyValidation|DescribeEvents")
_ERRORS_TOLD = 5


@dataclass(frozen=True)
class Stack:
    id: str
    name: str
    status: str
    reason: str
    outputs: dict[str, str]
    protected: bool

    @property
    def busy(self) -> bool:
        return self.status.endswith("_IN_PROGRESS") and self.status != "REVIEW_IN_PROGRESS"


@dataclass(frozen=True)
class StackEvent:
    at: datetime
    resource: str
    status: str
    reason: str
    token: str
    of_stack: bool


@dataclass(frozen=True)
class ChangeSet:
    status: str
    execution_status: str
    reason: str
    destroys: list[str]  # resources that it would remove or certainly replace
    removes: frozenset[str] = frozenset()  # of those, the ones that it would remove

    @property
    def empty(self) -> bool:
        return self.status == "FAILED" and ("didn't contain changes" in self.reason or "No updates" in self.reason)


@dataclass
class Stacks(Adapter):
    _role: str  # CloudFormation acts as this service role.

    def describe(self, name_or_id: str) -> Stack | None:
        with tolerating("ValidationError", saying="does not exist"):
            stack = self._cfn.describe_stacks(StackName=name_or_id)["Stacks"][0]
            return Stack(
                id=stack["StackId"],
                name=stack["StackName"],
                status=stack["StackStatus"],
                reason=stack.get("StackStatusReason", ""),
                outputs={output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", [])},
                protected=stack.get("EnableTerminationProtection", False),
            )
        return None

    def template(self, stack_id: str) -> Any:
        """botocore decodes JSON; a template that someone replaced with YAML stays text."""
        body = self._cfn.get_template(StackName=stack_id, TemplateStage="Original")["TemplateBody"]
        return json.loads(json.dumps(body))

    def resources(self, stack_id: str) -> list[StackResource]:
        return [
            StackResource(
                logical_id=resource["LogicalResourceId"],
                physical_id=resource.get("PhysicalResourceId"),
                type=resource["ResourceType"],
                status=resource["ResourceStatus"],
                reason=resource.get("ResourceStatusReason"),
            )
            for resource in self._cfn.describe_stack_resources(StackName=stack_id)["StackResources"]
        ]

    def events(self, stack_id: str) -> Iterator[StackEvent]:
        """Newest first; pages are fetched as they are needed."""
        for event in paged(self._cfn, "describe_stack_events", "StackEvents", StackName=stack_id):
            yield StackEvent(
                at=event["Timestamp"],
                resource=event.get("LogicalResourceId", ""),
                status=event.get("ResourceStatus", ""),
                reason=event.get("ResourceStatusReason", ""),
                token=event.get("ClientRequestToken", ""),
                of_stack=event.get("PhysicalResourceId") == stack_id,
            )

    def last_operation(self, stack_id: str) -> list[StackEvent]:
        """Returns the events of the stack's last operation, oldest first."""
        events = []
        for event in self.events(stack_id):
            events.append(event)
            if event.of_stack and event.status in _OPENS_AN_OPERATION:
                break
        return events[::-1]

    def first_failure(self, stack: Stack) -> str:
        events = self.last_operation(stack.id)
        for event in events:
            if event.status.endswith("_FAILED") and not event.of_stack and "cancelled" not in event.reason:
                return f"{event.resource}: {event.reason}"
        # A rollback clears the stack's own reason, so that of early validation may be left only in an event.
        reason = next((event.reason for event in events if _EARLY_VALIDATION.search(event.reason)), stack.reason)
        return self._explained(reason, StackName=stack.id)

    def _explained(self, reason: str, **subject: str) -> str:
        """Early validation's reason only counts its errors. Returns the errors themselves, if they can be read."""
        if not _EARLY_VALIDATION.search(reason):
            return reason
        # A target account whose template is an earlier release's denies the call.
        with tolerating("AccessDenied", "AccessDeniedException", "ValidationError"):
            failed = paged(self._cfn, "describe_events", "OperationEvents", Filters={"FailedEvents": True}, **subject)
            if errors := [event for event in failed if event.get("ValidationStatusReason")]:
                last = max(errors, key=lambda event: event["Timestamp"]).get("OperationId")
                own = [event for event in errors if event.get("OperationId") == last][:_ERRORS_TOLD]
                return "; ".join(f"{e.get('LogicalResourceId', 'Stack')}: {e['ValidationStatusReason']}" for e in own)
        return reason

    def create(self, name: str, template: Template, tags: dict[str, str], token: str) -> None:
        with tolerating("AlreadyExistsException", "TokenAlreadyExistsException"):
            self._cfn.create_stack(
                StackName=name,
                TemplateBody=body_of(template),
                ClientRequestToken=token,
                RoleARN=self._role,
                Capabilities=["CAPABILITY_IAM"],
                # CloudFormation's own rollback would end nodes that have joined, undrained, and the evidence with them.
                DisableRollback=True,
                EnableTerminationProtection=True,
                Tags=[{"Key": key, "Value": value} for key, value in tags.items()],
            )

    def propose(self, stack_id: str, template: Template, token: str) -> None:
        with tolerating("AlreadyExistsException"):
            self._cfn.create_change_set(
                StackName=stack_id,
                ChangeSetName=token,
                TemplateBody=body_of(template),
                RoleARN=self._role,
                Capabilities=["CAPABILITY_IAM"],
            )

    def change_set(self, stack_id: str, name: str) -> ChangeSet | None:
        with tolerating("ChangeSetNotFound", "ChangeSetNotFoundException"):
            paginator = self._cfn.get_paginator("describe_change_set")
            pages = list(paginator.paginate(StackName=stack_id, ChangeSetName=name))
            changes = [change["ResourceChange"] for page in pages for change in page.get("Changes", [])]
            # A new launch template version shows as Conditional on the group, and replaces nothing.
            destroyed = [c for c in changes if c["Action"] == "Remove" or c.get("Replacement") == "True"]
            return ChangeSet(
                status=pages[0]["Status"],
                execution_status=pages[0].get("ExecutionStatus", ""),
                reason=self._explained(
                    pages[0].get("StatusReason", ""), StackName=stack_id, ChangeSetName=pages[0]["ChangeSetId"]
                ),
                destroys=[c["LogicalResourceId"] for c in destroyed],
                removes=frozenset(c["LogicalResourceId"] for c in destroyed if c["Action"] == "Remove"),
            )
        return None

    def execute(self, stack_id: str, token: str) -> None:
        # If the change set is no longer executable, the next read tells why.
        with tolerating("TokenAlreadyExistsException", "InvalidChangeSetStatus", "InvalidChangeSetStatusException"):
            self._cfn.execute_change_set(
                StackName=stack_id, ChangeSetName=token, ClientRequestToken=token, DisableRollback=False
            )

    def discard(self, stack_id: str, name: str) -> None:
        with tolerating("ChangeSetNotFound", "ChangeSetNotFoundException"):
            self._cfn.delete_change_set(StackName=stack_id, ChangeSetName=name)

    def continue_rollback(self, stack_id: str, token: str, *skipped: str) -> None:
        skipping: dict[str, Any] = {"ResourcesToSkip": skipped} if skipped else {}
        with tolerating("TokenAlreadyExistsException"):
            self._cfn.continue_update_rollback(
                StackName=stack_id, ClientRequestToken=token, RoleARN=self._role, **skipping
            )

    def delete(self, stack: Stack, token: str) -> None:
        if stack.protected:
            self._cfn.update_termination_protection(StackName=stack.id, EnableTerminationProtection=False)
        with tolerating("TokenAlreadyExistsException"):
            self._cfn.delete_stack(StackName=stack.id, ClientRequestToken=token, RoleARN=self._role)


class CloudTrail(Adapter):
    def changes_to(self, stack_id: str) -> list[PoolEvent]:
        by_stack = [{"AttributeKey": "ResourceName", "AttributeValue": stack_id}]
        pages = self._clients.get("cloudtrail").get_paginator("lookup_events").paginate(LookupAttributes=by_stack)
        return [
            PoolEvent(
                at=event["EventTime"],
                source="cloudtrail",
                resource=stack_id,
                status=event["EventName"],
                message=f"by {event.get('Username', 'an unnamed caller')}",
            )
            for page in islice(pages, _PAGES)
            for event in page.get("Events", [])
            if event.get("ReadOnly") != "true"
        ]
