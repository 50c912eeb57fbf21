"""Wires the compute services together, and is all that the rest of the sandbox sees of them."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from poolkeeper_sandbox.compute.actions import Actions
from poolkeeper_sandbox.compute.calls import Place
from poolkeeper_sandbox.compute.ec2.account_defaults import AccountDefaultsApi
from poolkeeper_sandbox.compute.ec2.fleet import Fleet, LaunchRights
from poolkeeper_sandbox.compute.ec2.images import Images
from poolkeeper_sandbox.compute.ec2.instance_api import InstanceApi
from poolkeeper_sandbox.compute.ec2.launches import install_template_checks
from poolkeeper_sandbox.compute.ec2.network import Network, add_network
from poolkeeper_sandbox.compute.ec2.quotas import QuotaApi
from poolkeeper_sandbox.compute.faults import Faults
from poolkeeper_sandbox.compute.patches import Patches
from poolkeeper_sandbox.compute.providers import Provisioned, ResourceProvider
from poolkeeper_sandbox.compute.resources.group import GroupProvider
from poolkeeper_sandbox.compute.resources.iam import InstanceProfileProvider, RoleProvider
from poolkeeper_sandbox.compute.resources.launch_template import LaunchTemplateProvider
from poolkeeper_sandbox.compute.scaling.attachment_api import AttachmentApi
from poolkeeper_sandbox.compute.scaling.group_api import GroupApi
from poolkeeper_sandbox.compute.scaling.hook_api import HookApi
from poolkeeper_sandbox.compute.scaling.member_api import MemberApi
from poolkeeper_sandbox.compute.scaling.notices import give_notice
from poolkeeper_sandbox.compute.scaling.service import AutoScaling
from poolkeeper_sandbox.compute.services import Services
from poolkeeper_sandbox.compute.stacks.change_set_api import ChangeSetApi
from poolkeeper_sandbox.compute.stacks.history import History
from poolkeeper_sandbox.compute.stacks.model import GROUP_TYPE, Deployment, Resource, Stack, Stacks
from poolkeeper_sandbox.compute.stacks.operations import Operations
from poolkeeper_sandbox.compute.stacks.read_api import ReadApi
from poolkeeper_sandbox.compute.stacks.stack_api import StackApi
from poolkeeper_sandbox.compute.stacks.template import Template
from poolkeeper_sandbox.compute.targets import TargetApi, Targets
from poolkeeper_sandbox.compute.timeline import Emit, Timeline
from poolkeeper_sandbox.compute.trail import Trail, TrailApi
from poolkeeper_sandbox.fault_fields import check_fault_fields
from poolkeeper_sandbox.machine import Machine


class Compute:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._timeline = Timeline()
        self._patches = Patches()
        self._faults = Faults()
        self._images = Images()
        self._targets = Targets()
        self._stacks = Stacks()
        self._history = History(self._timeline, emit)
        self._fleet = Fleet(self._timeline, self._images, self._faults)
        self._scaling = AutoScaling(self._timeline, emit, self._fleet, self._targets)
        self.services = Services(self._timeline, self._images, self._fleet, self._scaling)
        self._providers: dict[str, ResourceProvider] = {
            GROUP_TYPE: GroupProvider(self._timeline, self._scaling),
            "AWS::EC2::LaunchTemplate": LaunchTemplateProvider(self._timeline),
            "AWS::IAM::InstanceProfile": InstanceProfileProvider(),
            "AWS::IAM::Role": RoleProvider(),
            **self.services.providers(),
        }

    @property
    def lock(self) -> AbstractContextManager[bool]:
        """Hold it to touch moto's EC2 or ELBv2 backends directly."""
        return self._timeline.lock

    def start(self) -> None:
        self._images.install(self._patches)
        install_template_checks(self._patches)
        self._actions().install(self._patches)
        self.services.install(self._patches)
        self._timeline.start()

    def stop(self) -> None:
        self._timeline.stop()
        self._patches.undo()

    def add_network(self, account: str, region: str) -> Network:
        with self.lock:
            return add_network(Place(account, region))

    def add_image(self, behaviour: str, architecture: str = "x86_64") -> str:
        with self.lock:
            return self._images.add(behaviour, architecture)

    def add_release(self, behaviour: str) -> str:
        with self.lock:
            return self._images.publish(behaviour)

    def add_fault(self, fault: dict[str, Any]) -> bool:
        with self.lock:
            if fault["kind"] == "recall":
                check_fault_fields(fault, {"release"})
                self._images.recall(fault.get("release"))
                return True
            known = give_notice(fault, self._fleet, self._timeline, self._emit) or self._faults.add(fault)
            known = known or self._scaling.faults.add(fault)
            # EC2 sends its recommendation with the warning at the latest.
            if fault["kind"] in ("rebalance", "spot-interruption"):
                self._scaling.reconciler.heed_advice(fault["instanceId"])
            if known:
                self._react_to_faults()
            return known

    def clear_faults(self) -> None:
        with self.lock:
            self._faults.clear()
            self._images.clear_recalls()
            self._scaling.faults.clear()
            self._react_to_faults()

    def watch_instances(self, on_running: Callable[[Machine], None], on_terminated: Callable[[str], None]) -> None:
        announce = self._timeline.announce
        self._fleet.on_running.append(lambda instance: announce(partial(on_running, instance.machine)))
        self._fleet.on_terminated.append(lambda instance: announce(partial(on_terminated, instance.id)))

    def judge_launches_by(self, rights: LaunchRights) -> None:
        self._fleet.rights = rights

    def write_console(self, instance_id: str, line: str) -> None:
        with self.lock:
            if instance := self._fleet.instances.get(instance_id):
                instance.console.append(line)

    def register_resource_type(self, type_name: str, provider: ResourceProvider) -> None:
        self._providers[type_name] = provider

    def redirect_outputs(self, public_url: str, local_url: str) -> None:
        self._stacks.local_urls[public_url] = local_url

    def record_stack(
        self,
        account: str,
        region: str,
        name: str,
        template: dict[str, Any],
        parameters: dict[str, str],
        outputs: dict[str, str],
        physical_ids: dict[str, str],
    ) -> str:
        """Makes a stack that was deployed elsewhere readable, and returns its id."""
        deployment = Deployment(Template(json.dumps(template, default=str), template), parameters)
        stack = Stack(Place(account, region), name, deployment, recorded=True)
        stack.outputs = [{"OutputKey": key, "OutputValue": value} for key, value in outputs.items()]
        for logical_id, definition in deployment.template.resources.items():
            if logical_id in physical_ids:
                provisioned = Provisioned(physical_ids[logical_id])
                stack.resources[logical_id] = Resource(logical_id, definition, {}, {}, provisioned, "CREATE_COMPLETE")
        with self.lock:
            self._stacks.add(stack)
            self._history.stack(stack, "CREATE_COMPLETE")
        return stack.id

    def _react_to_faults(self) -> None:
        for group in self._scaling.groups.all():
            self._scaling.reconciler.retry_now(group)
        self._timeline.wake()

    def _actions(self) -> Actions:
        trail = Trail(self._stacks.id_behind)
        operations = Operations(self._timeline, self._history, self._faults, self._providers)
        actions = Actions(self._timeline, trail.record)
        actions.serve(
            "cloudformation",
            StackApi(self._stacks, operations, self._providers),
            ChangeSetApi(self._stacks, operations, self._providers, self._history, self._timeline),
            ReadApi(self._stacks),
        )
        actions.serve("autoscaling", GroupApi(self._scaling), MemberApi(self._scaling), HookApi(self._scaling))
        actions.serve("autoscaling", AttachmentApi(self._scaling))
        actions.serve("ec2", InstanceApi(self._fleet), AccountDefaultsApi(self._fleet.defaults))
        actions.serve("elbv2", TargetApi(self._targets, self._fleet))
        actions.serve("service-quotas", QuotaApi(self._faults))
        actions.serve("cloudtrail", TrailApi(trail))
        return actions
