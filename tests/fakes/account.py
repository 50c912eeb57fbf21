"""The AWS account: CloudFormation, load balancers and alarms, beside the Auto Scaling groups."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import SimpleNamespace

from poolkeeper.aws.cloudformation import ChangeSet, Stack, StackEvent
from poolkeeper.aws.load_balancers import TargetHealth
from tests.fakes.auto_scaling import FakeAutoScaling
from tests.support.samples import PLANE, FakeCatalog

_STACK_SECONDS = 20


@dataclass
class FakeStack:
    id: str
    name: str
    template: dict
    status: str = ""
    events: list = field(default_factory=list)
    change_sets: dict = field(default_factory=dict)


class FakeStacks:
    """The stacks of self-managed pools."""

    def __init__(self, clock, groups, changed):
        self._clock, self._groups, self._changed = clock, groups, changed
        self.by_id = {}
        self.failures = {}  # By action, the reasons for which its next stack operations fail.
        self.on_settled = lambda stack_id: None

    def describe(self, name_or_id):
        named = (
            found for found in self.by_id.values() if found.name == name_or_id and found.status != "DELETE_COMPLETE"
        )
        found = self.by_id.get(name_or_id) or next(named, None)
        return found and Stack(found.id, found.name, found.status, "", {}, False)

    def template(self, stack_id):
        return self.by_id[stack_id].template

    def events(self, stack_id):
        return reversed(self.by_id[stack_id].events)

    def first_failure(self, stack):
        return self.by_id[stack.id].events[-1].reason

    def create(self, name, template, tags, token):
        if not self.describe(name):
            stack_id = f"arn:aws:cloudformation:eu-west-1:111122223333:stack/{name}/{len(self.by_id)}"
            self.by_id[stack_id] = FakeStack(stack_id, name, template)
            self._begin(self.by_id[stack_id], "CREATE", token, template, "CREATE_FAILED")

    def propose(self, stack_id, template, token):
        self.by_id[stack_id].change_sets[token] = template
        self._changed()

    def change_set(self, stack_id, name):
        return ChangeSet("CREATE_COMPLETE", "AVAILABLE", "", []) if name in self.by_id[stack_id].change_sets else None

    def execute(self, stack_id, token):
        stack = self.by_id[stack_id]
        self._begin(stack, "UPDATE", token, stack.change_sets.pop(token), "UPDATE_ROLLBACK_COMPLETE")

    def delete(self, stack, token):
        self._begin(self.by_id[stack.id], "DELETE", token, None, "DELETE_FAILED")

    def _begin(self, stack, action, token, template, failed):
        def note(status, reason=""):
            stack.status = status
            stack.events.append(StackEvent(self._clock.timestamp(), stack.name, status, reason, token, True))

        def end():
            if self.failures.get(action):
                note(failed, self.failures[action].pop(0))
            elif template:
                stack.template = template
                self._groups.deploy(template["Resources"])
                note(f"{action}_COMPLETE")
            else:
                for machine in self._groups.live(stack.name):
                    self._groups.end(machine.member.id, hook=False)
                self._groups.groups.pop(stack.name, None)
                note("DELETE_COMPLETE")
            self.on_settled(stack.id)

        note(f"{action}_IN_PROGRESS")
        self._clock.after(_STACK_SECONDS, end)
        self._changed()


class FakeLoadBalancers:
    def __init__(self, clock, changed):
        self._clock, self._changed = clock, changed
        self.states = {}  # By target group and instance.
        self.delay, self.calls = 30, []

    def instance_target_groups(self, vpc_id):
        return sorted({group for group, _ in self.states})

    def targets(self, group):
        return [TargetHealth(instance, 80, state) for (its, instance), state in self.states.items() if its == group]

    def health_of(self, group, members):
        self.calls.append(("health_of", len(members)))
        return [TargetHealth(instance, 80, self.states.get((group, instance), "unused")) for instance, _ in members]

    def deregister(self, group, members):
        def end():
            for instance, _ in members:
                if self.states.get((group, instance)) == "draining":
                    del self.states[group, instance]

        if members:
            self._tell("deregister", group, members, "draining")
            self._clock.after(self.delay, end)

    def register(self, group, members):
        self._tell("register", group, members, "healthy")

    def _tell(self, call, group, members, state):
        self.calls.append((call, len(members)))
        self.states.update({(group, instance): state for instance, _ in members})
        self._changed()


class FakeAccount:
    def __init__(self, clock, kubernetes, changed, catalog=None):
        self._catalog = catalog or FakeCatalog()
        self.groups = self.instances = self.discovery = FakeAutoScaling(clock, kubernetes, self._catalog, changed)
        self.stacks = FakeStacks(clock, self.groups, changed)
        self.load_balancers = FakeLoadBalancers(clock, changed)
        self.alarm_states = {}
        self.alarms = SimpleNamespace(states=lambda names: {n: s for n, s in self.alarm_states.items() if n in names})
        self.eks = SimpleNamespace(describe=lambda name: PLANE)
        self.upgrades = lambda cluster: SimpleNamespace(
            support_ends=lambda: {"1.34": datetime(2026, 12, 2, tzinfo=UTC)}
        )
        self.quotas = SimpleNamespace(free_vcpus=self.groups.free_vcpus)

    def catalog(self):
        return self._catalog

    def files(self, store):
        return SimpleNamespace(clear=lambda folder, keep: None)
