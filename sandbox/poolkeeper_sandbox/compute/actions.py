"""Routes the calls that reach moto to the sandbox's own actions."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from botocore import xform_name
from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, BaseResponse
from moto.core.utils import get_service_model

from poolkeeper_sandbox.compute import wire
from poolkeeper_sandbox.compute.calls import AwsError, Call, Document, Place, answering
from poolkeeper_sandbox.compute.patches import Patches
from poolkeeper_sandbox.compute.timeline import Timeline

Action = Callable[[Call], Document]

# moto's own state for these two stays empty, so letting one of its actions through would answer wrongly.
REPLACED = {"cloudformation", "autoscaling"}
# moto's remaining actions for these share state with ours, and have no locking of their own.
LOCKED = {"ec2", "elbv2"}
SLOW_AND_STATELESS = {"DescribeInstanceTypes", "DescribeInstanceTypeOfferings"}


class Actions:
    def __init__(self, timeline: Timeline, audit: Callable[[str, Call, Document], None]) -> None:
        self._timeline = timeline
        self._audit = audit
        self._actions: dict[str, dict[str, Action]] = defaultdict(dict)

    def serve(self, service: str, *apis: object) -> None:
        """Each public method answers the action of the same name."""
        for api in apis:
            self._actions[service] |= {name: getattr(api, name) for name in vars(type(api)) if name[0] != "_"}

    def install(self, patches: Patches) -> None:
        # Patching the base class spares importing each service, and CloudFormation imports all the others.
        patches.wrap(BaseResponse, "call_action", self._route)

    def _route(self, moto: Callable[[Any], Any], response: Any) -> Any:
        service = response.service_name
        name = response._get_action() if service in self._actions else None
        if not name:
            return moto(response)
        action = self._actions[service].get(xform_name(name))
        if action or service in REPLACED:
            return self._answer(response, name, action or _refuse)
        if service in LOCKED and name not in SLOW_AND_STATELESS:
            with self._timeline.lock:
                return moto(response)
        return moto(response)

    def _answer(self, response: Any, name: str, action: Action) -> tuple[int, dict[str, str], Any]:
        if not response.automated_parameter_parsing:
            response.parse_parameters(response.normalized_request)
        call = Call(Place(response.current_account, response.region), name, response.params, response.access_key)
        outside = answering.set(call)
        try:
            with self._timeline.lock:
                reply = action(call)
                self._audit(response.service_name, call, reply)
        except ServiceException as error:
            return _through_moto(response, error)
        finally:
            answering.reset(outside)
        model = get_service_model(response.boto3_service_name)
        if response.determine_response_protocol(model) not in ("query", "ec2"):
            return _through_moto(response, reply)
        headers = {**response.response_headers, "Content-Type": "text/xml;charset=UTF-8"}
        return 200, headers, wire.render(model.operation_model(name), reply)


def _through_moto(response: Any, result: object) -> tuple[int, dict[str, str], Any]:
    status, headers, body = response.serialized(ActionResult(result))
    return status, *response._enrich_response(headers, body)


def _refuse(call: Call) -> Document:
    raise AwsError("ValidationError", f"The sandbox does not simulate {call.action}.")
