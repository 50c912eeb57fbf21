"""Taking a node out of its load balancers before its pods go, and putting it back if it stays."""

from functools import cache

from poolkeeper.aws.load_balancers import TargetHealth
from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.rollout.journal import Retirement, Target
from poolkeeper.services.execution.run import Run

# The longest deregistration delay that AWS allows. Past it, something keeps registering the node again.
_LONGEST_DELAY = 3600


class Traffic:
    def __init__(self, run: Run, inventory: PoolInventory) -> None:
        self._run = run
        self._inventory = inventory
        self._moves = run.operation.journal.moves
        self._balancers = run.aws.load_balancers
        self._targets = cache(self._balancers.targets)

    def plan(self) -> None:
        """Journals where each chosen node is registered, before it is taken out anywhere."""
        for instance, move in self._moves.items():
            if move.stage == "chosen":
                self._plan(instance, move)

    def deregister(self) -> None:
        for instance, move in self._moves.items():
            if move.stage == "deregistering":
                self._deregister(instance, move)

    def restore(self) -> None:
        for instance, move in list(self._moves.items()):
            if move.stage == "returning":
                for target in move.targets:
                    self._balancers.register(target.group_arn, instance, target.port)
                del self._moves[instance]

    def _plan(self, instance: str, move: Retirement) -> None:
        patient = self._run.now < move.since + self._run.operation.options.drain.timeout
        targets, last = [], False
        for group in self._groups():
            own = [t for t in self._targets(group) if t.instance == instance and _takes_traffic(t)]
            others = [t for t in self._targets(group) if t.instance not in self._moves]
            if own and patient and any(t.state == "initial" and t.instance in self._inventory.nodes for t in others):
                return  # the node that takes over has not passed its health checks yet
            if any(t.state == "healthy" for t in own) and not any(t.state == "healthy" for t in others):
                last = True
            else:
                targets += [Target(group_arn=group, port=t.port) for t in own]
        move.targets, move.keeps_traffic = targets, last
        move.stage, move.since = "deregistering" if targets else "draining", self._run.now

    def _deregister(self, instance: str, move: Retirement) -> None:
        pending = False
        for target in move.targets:
            pending |= self._balancers.drains_unlisted(target.group_arn, instance)
            for found in self._targets(target.group_arn):
                if (found.instance, found.port) == (instance, target.port) and found.state != "unused":
                    pending = True
                    if _takes_traffic(found):
                        self._balancers.deregister(target.group_arn, instance, target.port)
        if not pending or self._run.now > move.since + _LONGEST_DELAY:
            move.stage, move.since = "draining", self._run.now
            self._run.note("Deregistered", f"{move.name} has left its load balancers", node=instance)

    def _groups(self) -> list[str]:
        run, journal = self._run, self._run.operation.journal
        if journal.target_groups is None:
            plane = run.aws.eks.describe(run.cluster.eks_name)
            in_vpc = self._balancers.instance_target_groups(plane.vpc_id) if plane else []
            journal.target_groups = [
                g for g in in_vpc if any(t.instance in self._inventory.nodes for t in self._targets(g))
            ]
        return journal.target_groups


def _takes_traffic(target: TargetHealth) -> bool:
    return target.state != "unused" and not target.state.endswith("draining")
