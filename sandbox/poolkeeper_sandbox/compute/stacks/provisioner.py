"""Creates, updates, replaces and deletes the resources of one stack, through their providers."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from moto.core.exceptions import ServiceException

from poolkeeper_sandbox.compute.calls import Document
from poolkeeper_sandbox.compute.providers import Properties, ResourceError, ResourceProvider, ResourceRequest
from poolkeeper_sandbox.compute.stacks.history import History
from poolkeeper_sandbox.compute.stacks.intrinsics import Evaluator
from poolkeeper_sandbox.compute.stacks.model import POOL_TYPES, Deployment, Resource, Stack
from poolkeeper_sandbox.compute.timeline import Timeline

logger = logging.getLogger(__name__)
INJECTED = (
    'Resource handler returned message: "An internal error has occurred while calling {}. (Service: AutoScaling, '
    'Status Code: 500)" (HandlerErrorCode: ServiceInternalError)'
)


class OperationFailed(Exception):
    """The message is the stack's status reason."""


@dataclass
class Provisioner:
    stack: Stack
    providers: Mapping[str, ResourceProvider]
    history: History
    timeline: Timeline
    # An injected fault: whatever is asked of the stack's Auto Scaling group fails, for this reason if it has one.
    sabotage: str | None = None

    def converge(self, deployment: Deployment, skipped: Collection[str] = ()) -> None:
        evaluator = Evaluator.of_stack(self.stack, deployment)
        for name, definition in evaluator.wanted().items():
            self.check_cancelled()
            resource = self.stack.resources.get(name)
            if resource and name in skipped:
                self.history.resource(self.stack, resource, "UPDATE_COMPLETE", "Resource skipped during UpdateRollback")
                continue
            if resource and resource.status == "CREATE_FAILED":
                self._delete(resource)
                resource = None
            if resource is None:
                self._create(Resource(name, definition, stack_tags=deployment.tags), evaluator)
            else:
                self._update(resource, definition, deployment.tags, evaluator)

    def check_cancelled(self) -> None:
        if self.stack.cancelled:
            self.stack.cancelled = False
            raise OperationFailed("User Initiated")

    def clean_up(self, deployment: Deployment) -> bool:
        """A resource that cannot be deleted is dropped from the stack all the same."""
        wanted, complete = Evaluator.of_stack(self.stack, deployment).wanted(), True
        removed = [resource for name, resource in self.stack.resources.items() if name not in wanted]
        for resource in reversed([*self.stack.superseded, *removed]):
            policy = "DeletionPolicy" if resource in removed else "UpdateReplacePolicy"
            try:
                self._delete(resource, retained=self._keeps(resource, policy))
            except OperationFailed:
                complete = False
                self._forget(resource)
        return complete

    def tear_down(self, retained: Collection[str] = ()) -> None:
        order = {name: index for index, name in enumerate(self.stack.deployment.template.order())}
        resources = [*self.stack.superseded, *self.stack.resources.values()]
        for resource in sorted(resources, key=lambda one: order.get(one.logical_id, len(order)), reverse=True):
            self._delete(resource, resource.logical_id in retained or self._keeps(resource, "DeletionPolicy"))

    def _keeps(self, resource: Resource, policy: str) -> bool:
        if resource.definition.get(policy) == "RetainExceptOnCreate":
            return self.stack.stable is not None and "ROLLBACK" not in self.stack.status
        return resource.definition.get(policy) == "Retain"

    def _create(self, resource: Resource, evaluator: Evaluator) -> None:
        provider = self.providers[resource.type]
        with self.timeline.lock:
            self.stack.resources[resource.logical_id] = resource
        with self._step(resource, "CREATE", "CreateAutoScalingGroup"):
            resource.properties = evaluator.properties(resource.definition)
            resource.provisioned = provider.create(self._request(resource))
            self.history.resource(self.stack, resource, "CREATE_IN_PROGRESS", "Resource creation Initiated")
            provider.stabilize(self._request(resource), resource.provisioned)

    def _update(self, resource: Resource, definition: Document, tags: dict[str, str], evaluator: Evaluator) -> None:
        provider = self.providers[resource.type]
        with suppress(ServiceException):  # the step below meets the same error, and reports it on the resource
            same = evaluator.properties(definition) == resource.properties
            same &= resource.stack_tags == tags or "Tags" not in provider.properties
            same &= definition.get("Metadata") == resource.definition.get("Metadata")
            if same and resource.status != "UPDATE_FAILED" and not self._doomed(resource):
                resource.definition = definition
                return
        with self._step(resource, "UPDATE", "UpdateAutoScalingGroup"):
            previous, properties = resource.properties, evaluator.properties(definition)
            if _needs_replacing(provider, previous, properties):
                self._replace(resource, Resource(resource.logical_id, definition, properties, tags))
            else:
                resource.definition, resource.properties, resource.stack_tags = definition, properties, tags
                assert resource.provisioned is not None
                resource.provisioned = provider.update(self._request(resource), resource.provisioned, previous)
            assert resource.provisioned is not None
            provider.stabilize(self._request(resource), resource.provisioned)

    def _replace(self, resource: Resource, successor: Resource) -> None:
        provider = self.providers[resource.type]
        if self.stack.disable_rollback and self.stack.status == "UPDATE_IN_PROGRESS":
            raise ResourceError("Replacement type updates not supported on stack with disable-rollback.")
        if earlier := self._take_superseded(resource.logical_id):
            successor.provisioned = earlier.provisioned
        else:
            name = resource.properties.get(provider.name_property or "")
            if name and name == successor.properties.get(provider.name_property or ""):
                raise ResourceError(
                    "CloudFormation cannot update a stack when a custom-named resource requires replacing. "
                    f"Rename {name} and update the stack again."
                )
            reason = "Requested update requires the creation of a new physical resource; hence creating one."
            self.history.resource(self.stack, resource, "UPDATE_IN_PROGRESS", reason)
            successor.provisioned = provider.create(self._request(successor))
        old = Resource(resource.logical_id, resource.definition, resource.properties, resource.stack_tags)
        old.provisioned, resource.provisioned = resource.provisioned, successor.provisioned
        resource.definition, resource.properties = successor.definition, successor.properties
        resource.stack_tags = successor.stack_tags
        self.stack.superseded.append(old)

    def _take_superseded(self, logical_id: str) -> Resource | None:
        """A rollback returns to the resource that the failed update replaced."""
        earlier = next((one for one in self.stack.superseded if one.logical_id == logical_id), None)
        if earlier:
            self.stack.superseded.remove(earlier)
        return earlier

    def _delete(self, resource: Resource, retained: bool = False) -> None:
        if retained:
            self.history.resource(self.stack, resource, "DELETE_SKIPPED")
        else:
            with self._step(resource, "DELETE", "DeleteAutoScalingGroup"):
                if resource.provisioned:
                    self.providers[resource.type].delete(self._request(resource), resource.provisioned)
        self._forget(resource)

    def _forget(self, resource: Resource) -> None:
        with self.timeline.lock:
            if resource in self.stack.superseded:
                self.stack.superseded.remove(resource)
            else:
                del self.stack.resources[resource.logical_id]

    def _doomed(self, resource: Resource) -> bool:
        return self.sabotage is not None and resource.type in POOL_TYPES

    @contextmanager
    def _step(self, resource: Resource, verb: str, api_call: str) -> Iterator[None]:
        self.history.resource(self.stack, resource, f"{verb}_IN_PROGRESS")
        failure = OperationFailed(f"The following resource(s) failed to {verb.lower()}: [{resource.logical_id}]. ")
        if self._doomed(resource):
            self.history.resource(self.stack, resource, f"{verb}_FAILED", self.sabotage or INJECTED.format(api_call))
            raise failure
        try:
            yield
        except Exception as error:
            self.history.resource(self.stack, resource, f"{verb}_FAILED", _reason(error))
            raise failure from error
        self.history.resource(self.stack, resource, f"{verb}_COMPLETE")

    def _request(self, resource: Resource) -> ResourceRequest:
        stack = self.stack
        return ResourceRequest(
            account=stack.place.account,
            region=stack.place.region,
            stack_id=stack.id,
            stack_name=stack.name,
            logical_id=resource.logical_id,
            properties=resource.properties,
            stack_tags=resource.stack_tags,
        )


def _needs_replacing(provider: ResourceProvider, previous: Properties, wanted: Properties) -> bool:
    return any(previous.get(name) != wanted.get(name) for name in provider.create_only)


def _reason(error: Exception) -> str:
    if isinstance(error, ResourceError):
        return str(error)
    if isinstance(error, ServiceException):
        return f'Resource handler returned message: "{error.message} (Error Code: {error.code})"'
    logger.error("A resource provider failed", exc_info=error)
    return f"Internal Failure: {error!r}"
