"""A toy Auto Scaling group and cluster, driven by the real journal, survey and engine."""

from dataclasses import dataclass
from itertools import count

from poolkeeper.domain.inventory.nodes import Group, GroupMember, Instance, Node, PoolInventory
from poolkeeper.domain.inventory.workloads import KubeNode
from poolkeeper.domain.operation import survey
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.rollout.engine import Launch, NodeLoad, Retire, next_actions


@dataclass
class Machine:
    zone: str
    config_hash: str
    launched_at: float
    ready_at: float
    pinned: bool = False
    gone_at: float | None = None


class World:
    def __init__(self, operation, dice, pinned_share=0.0):
        self.operation, self.dice, self.now = operation, dice, operation.work.turned_at
        self._names = (f"i-{n:017x}" for n in count())
        before = operation.work.before
        zones = before.availability_zones
        self.machines = {
            next(self._names): Machine(zones[n % len(zones)], before.config_hash, 0, 0, dice.random() < pinned_share)
            for n in range(before.size)
        }
        self.desired, (self.low, self.high) = before.size, before.bounds
        self.pace = operation.options.pace(operation.work.scale)
        self.retirements = []  # for each: Ready capacity that was left, and the size at that moment

    @property
    def live(self):
        return {name: machine for name, machine in self.machines.items() if machine.gone_at is None}

    def inventory(self):
        nodes = {}
        for name, machine in self.machines.items():
            member = GroupMember(name, machine.zone, "InService" if machine.gone_at is None else "Terminating")
            instance = Instance(name, "ami", "m5.large", machine.launched_at, machine.config_hash)
            nodes[name] = Node(
                "group",
                member,
                instance,
                KubeNode(name, name, self.now >= machine.ready_at, cordoned=name in self.operation.journal.moves),
            )
        members = tuple(node.member for node in nodes.values())
        return PoolInventory({"group": Group("group", self.low, self.high, self.desired, members)}, nodes)

    def launch(self, zone):
        name = next(self._names)
        goal = self.operation.work.goal or self.operation.work.before
        self.machines[name] = Machine(zone, goal.config_hash, self.now, self.now + self.dice.randint(1, 4))
        return name

    def pass_time(self):
        self.now += 1
        self.machines = {n: m for n, m in self.machines.items() if m.gone_at is None or m.gone_at > self.now}
        for _ in range(self.desired - len(self.live)):
            self.launch(self.dice.choice(self.operation.work.before.availability_zones))

    def restart(self):
        """Nothing but what was stored survives."""
        self.operation = Operation.model_validate_json(self.operation.model_dump_json())

    def step(self, dies_before_terminating=False):
        """Returns the engine's actions; none means done."""
        operation, journal, work = self.operation, self.operation.journal, self.operation.work
        if work.goal:
            self.low, self.high = work.wide_bounds(work.goal, self.pace, self.inventory().groups["group"])
        else:
            self.low = 0
        inventory = self.inventory()
        survey.catch_up(operation, inventory, self.now)
        for name in [name for name in journal.joining if inventory.nodes[name].ready]:
            del journal.joining[name]
        loads = {name: NodeLoad(pinned=machine.pinned) for name, machine in self.machines.items()}
        actions = next_actions(survey.situation(operation, inventory, loads), self.pace)
        for action in actions:
            if isinstance(action, Launch):
                self.desired += action.count
                assert self.desired <= self.high
                journal.record_launch(
                    action.zone, [self.launch(action.zone) for _ in range(action.count)], self.now, work.turn
                )
            elif isinstance(action, Retire):
                journal.record_choice(action.id, action.id, self.machines[action.id].zone, action.claims, self.now)
                if inventory.nodes[action.id].ready:
                    left = sum(node.ready and node.id not in journal.moves for node in inventory.live)
                    self.retirements.append((left, journal.size))
        self._drain(dies_before_terminating)
        return actions

    def _drain(self, dies_before_terminating):
        journal = self.operation.journal
        for name, move in list(journal.moves.items()):
            if move.stage == "returning":
                del journal.moves[name]
            elif name in self.live:
                if move.stage != "terminating" and self.dice.random() < 0.5:
                    journal.record_termination(name, self.now)
                if move.stage == "terminating" and not dies_before_terminating:
                    self.desired -= len(self.live) <= self.desired
                    assert self.desired >= self.low, "Auto Scaling refuses a decrement at the minimum"
                    self.machines[name].gone_at = self.now + self.dice.randint(1, 2)
