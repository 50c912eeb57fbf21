"""What the engine needs of a kind of pool, and the part of it that is the same for all."""

from abc import ABC, abstractmethod

from poolkeeper.aws.errors import AwsError, code_of
from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.errors import Transient
from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.journal import PendingLaunch
from poolkeeper.services.execution.run import Outcome, Run
from poolkeeper.stacks.tags import shared_tags

_CONSOLE_TAIL = 8000


class Driver(ABC):
    """`widen`, `narrow` and `remove` take one step each, and return None when there is nothing left to do."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._work = run.operation.work
        self._journal = run.operation.journal
        self._instances = run.aws.instances

    @abstractmethod
    def widen(self, ref: StackRef, spec: PoolSpec) -> Outcome | None:
        """Puts the configuration in place, with room for nodes to come and go."""

    @abstractmethod
    def narrow(self, ref: StackRef, spec: PoolSpec) -> Outcome | None:
        """Leaves the configuration as it is to rest."""

    @abstractmethod
    def remove(self, ref: StackRef) -> Outcome | None:
        """Only once its nodes have gone."""

    @abstractmethod
    def guard(self, inventory: PoolInventory) -> None:
        """Keeps others from ending nodes undrained, and from growing what is going."""

    @abstractmethod
    def complete_launch(self) -> bool:
        """Carries on with the journal's pending launch, which stays there for as long as its result is open."""

    @abstractmethod
    def terminate(self, inventory: PoolInventory) -> None:
        """Ends the nodes that the journal says are to end."""

    @abstractmethod
    def tidy(self) -> bool:
        """Undoes what `guard` did. False if the pool has grown past its bounds, and must be drained to fit first."""

    def launch(self, inventory: PoolInventory, zone: str, count: int) -> bool:
        """Journals the token, then calls. False unless as many came as were asked for."""
        stack, journal = self._work.goal_stack, self._journal
        assert stack
        journal.launches += 1
        journal.pending_launch = PendingLaunch(
            token=f"{self._run.operation.id}-{journal.launches}",
            group=inventory.groups[stack.name].name,
            zone=zone,
            count=count,
            turn=self._work.turn,
            requests=self._room_needed(inventory, zone, count),
        )
        self._work.began = True
        self._run.save()
        return self.complete_launch()

    def retag(self, inventory: PoolInventory) -> None:
        work, cluster = self._work, self._run.cluster
        if (
            self._journal.retagged
            or not (work.goal and work.before and work.after)
            or work.before.tags == work.after.tags
        ):
            return
        tags = shared_tags(work.goal, cluster.name, cluster.eks_name)
        resources = [r for node in inventory.live if node.instance for r in (node.id, *node.instance.volume_ids)]
        self._work.began = True
        self._run.save()
        try:
            self._instances.retag(resources, tags, sorted({*work.before.tags, *work.after.tags} - set(tags)))
        except AwsError as error:
            if code_of(error).endswith(".NotFound"):
                raise Transient("a node ended while it was being retagged") from error
            raise
        self._journal.retagged = True

    def keep_evidence(self, instances: list[str]) -> None:
        """Before a rollback ends the instances that could tell what went wrong."""
        for instance in instances[:3]:
            output = self._instances.console_output(instance)[-_CONSOLE_TAIL:]
            self._run.note(
                "ConsoleOutput", f"Console output of {instance}", node=instance, detail=output or "(none yet)"
            )

    def _room_needed(self, inventory: PoolInventory, zone: str, count: int) -> dict[str, str]:
        """What `complete_launch` must know: what a new node must hold, or what the group was like before."""
        return {}

    def _due_to_end(self, inventory: PoolInventory) -> list[Node]:
        return [n for n in inventory.live if (move := self._journal.moves.get(n.id)) and move.stage == "terminating"]

    def _record_launch(self, pending: PendingLaunch, launched: list[str], shortfall: str | None) -> bool:
        self._journal.record_launch(pending.zone, launched, self._run.now, pending.turn)
        if launched:
            self._run.note("Launched", f"Launched {', '.join(launched)} in {pending.zone}")
        if shortfall:
            self._journal.exhausted[pending.zone] = shortfall[:500]
            self._run.note(
                "LaunchFailed", f"Got {len(launched)} of {pending.count} nodes in {pending.zone}: {shortfall}"
            )
        self._run.save()
        return len(launched) == pending.count
