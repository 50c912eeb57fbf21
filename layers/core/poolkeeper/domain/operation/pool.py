"""An operation on one pool."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from poolkeeper.domain.ids import digest
from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.model import Model
from poolkeeper.domain.operation.operation import Operation, OperationView, PendingHook
from poolkeeper.domain.pool.options import Pace
from poolkeeper.domain.rollout.causes import Cause, binds
from poolkeeper.domain.rollout.journal import Journal
from poolkeeper.domain.rollout.outcomes import WorkloadAtRisk, Workloads
from poolkeeper.domain.rollout.work import Work

# The operation must fit into one item of the table.
_MOST_COUNTED = 3000


class Growth(Model):
    """A scale that adds nodes while another operation holds the pool."""

    job: Literal["growth"] = "growth"
    holder: str | None = None  # The paused operation that holds a fixed-size pool, which must learn the new size.
    launched: list[str] = Field(default_factory=list)
    told_holder: int = 0  # By how many nodes the holder's size has been moved so far.


class Withdrawal(Model):
    """A scale that lowers the desired capacity by what EC2 has not launched."""

    job: Literal["withdrawal"] = "withdrawal"
    suspends_launches: bool | None = None  # None until the group has been read.


class Evacuation(Model):
    """The drain of a node that AWS is about to end."""

    job: Literal["evacuation"] = "evacuation"
    instance: str
    notice: Literal["interruption", "termination"]
    heartbeat_at: float = 0
    detached_in: str | None = None  # Its zone, once we have begun to take it out of its group.


class Replacement(Model):
    """The repair of nodes without the lock: beside the pool's holder, or in a group that was grown by hand."""

    job: Literal["replacement"] = "replacement"
    earlier_maximum: int | None = None  # The group's, if we have had to raise it.
    earlier_desired: int | None = None  # Of all the pool's groups, before our first launch.
    launched: list[str] = Field(default_factory=list)


# This work takes no lock and touches no stack, so it can run while another operation holds the pool.
Unlocked = Annotated[Growth | Withdrawal | Evacuation | Replacement, Field(discriminator="job")]


class PoolOperation(Operation):
    shape = "pool"

    work: Work
    journal: Journal = Field(default_factory=Journal)
    unlocked: Unlocked | None = None
    skip_nodes: list[str] = Field(default_factory=list)
    force_pods: list[str] = Field(default_factory=list)

    @property
    def cause(self) -> Cause:
        """Why it retires nodes. An operation that replaces none can still find a surplus, so the last is a shrink."""
        work = self.work
        if isinstance(self.unlocked, Evacuation):
            return "evacuation"
        if work.direction != "forward":
            return "rollback"
        if not work.goal:
            return "delete"
        if work.repairs_nodes:
            return "repair"
        return "roll" if work.is_rollout else "replacement" if work.retire and not work.resize else "shrink"

    @property
    def may_strand_pods(self) -> bool:
        """Whether having fewer nodes is the very thing that was asked for, is accepted, or cannot be helped."""
        work, cause = self.work, self.cause
        if work.trial:
            return True
        if cause == "rollback":
            return not (work.roll or work.moves_group or work.retire) or not work.before
        asked = work.asks_for_fewer_nodes and self.initiator != "automation"
        return cause == "evacuation" or asked or "PodsWouldNotFit" in self.options.accept

    @property
    def takes_nodes_away(self) -> bool:
        """False for a create, a growth and a change in place, which no alarm may hold up."""
        goal, before = self.work.goal, self.work.before
        fewer = bool(self.plan.nodes_to_retire) or bool(goal and before and goal.size < before.size)
        return not self.unlocked and (fewer or self.cause == "roll")

    @property
    def can_turn_back(self) -> bool:
        return not self.work.committed

    @property
    def obeys_fleet_pause(self) -> bool:
        return super().obeys_fleet_pause and binds("fleet_pause", self.cause)

    @property
    def obeys_holds(self) -> bool:
        return super().obeys_holds and binds("holds", self.cause)

    @property
    def is_unproven(self) -> bool:
        """Whether its change has reached nothing yet, or only a stack from which nodes would launch untried."""
        return not self.began or (self.work.is_rollout and not (self.journal.canary_passed or self.journal.retired > 1))

    @property
    def lets_repair_in(self) -> bool:
        """One that is moving nodes counts them, and takes the unhealthy ones first by itself."""
        journal = self.journal
        is_busy = journal.joining or journal.pending_launch or any(one.ending for one in journal.retirements.values())
        return self.work.allows_growth and (self.rests or bool(self.waiting_for and not is_busy))

    @property
    def pace(self) -> Pace:
        return self.options.pace(self.work.reference_size)

    def is_new(self, node: Node) -> bool:
        return node.instance is None or node.instance.launched_at >= int(self.created_at.timestamp())

    def skips(self, node: Node) -> bool:
        return node.id in self.skip_nodes or node.name in self.skip_nodes

    def record_move(self, workload: str, risk: WorkloadAtRisk | None) -> None:
        so_far, unharmed, mark = self.workloads or Workloads(), self.journal.unharmed, digest(workload, 6)
        if risk and mark in unharmed:
            unharmed.remove(mark)
        elif not risk and mark not in unharmed and len(unharmed) < _MOST_COUNTED:
            unharmed += [] if any(found.workload == workload for found in so_far.at_risk) else [mark]
        self.workloads = Workloads.of(len(unharmed), [*so_far.at_risk, *filter(None, [risk])], so_far.unlisted or 0)

    def view(self) -> OperationView:
        view = super().view()
        waiting = [
            PendingHook(id=its_id, **call.shown) for its_id, call in self.journal.hooks.items() if not call.result
        ]
        view.pending_hooks = waiting or None
        # The way back takes the same steps, whose messages alone would read as progress.
        if self.abort and self.status == "RUNNING" and self.status_message != self._way_back:
            view.status_message = f"{self._way_back}: {self.status_message}"
        return view

    def begin_epoch(self, now: float) -> None:
        super().begin_epoch(now)
        self.journal.wide_bounds = None
        self.journal.restart_timers(now)

    def end(self, message: str, at: datetime) -> None:
        super().end(message, at)
        # The journal of an operation that gave up is kept, because it tells what was left undone.
        if not self.gave_up:
            self.journal = Journal()

    def move_size(self, change: int) -> None:
        """A fixed-size pool has grown meanwhile, so this operation leads to another size in either direction."""
        work, journal = self.work, self.journal
        specs = (work.before, work.after, work.fallback)
        work.before, work.after, work.fallback = (spec and spec.holding(spec.size + change) for spec in specs)
        sizes = (work.stop_size, journal.size, journal.base)
        work.stop_size, journal.size, journal.base = (None if size is None else size + change for size in sizes)

    @property
    def _way_back(self) -> str:
        return "Rolling back" if self.work.direction == "rollback" else "Cleaning up"

    def _change_direction(self, rollback: bool) -> None:
        work, journal = self.work, self.journal
        # Half a create, a pool that is split over two groups, or a change on trial, is no state to stop in.
        whole_way = (
            rollback or not work.before or work.moves_group or not self.began or (work.trial and not work.before.size)
        )
        work.direction = "rollback" if whole_way else "stop"
        work.fallback = work.fallback if self.began else None
        work.withheld, journal.delta = False, 0
        journal.retagged = False
        journal.moved_workloads.clear()
        if work.direction == "stop" and work.before:
            base = work.before.size if journal.base is None else journal.base
            wanted = 0 if journal.size is None or journal.on_trial else journal.size - base
            journal.delta = min(max(journal.net, min(wanted, 0)), max(wanted, 0))
            work.stop_size = base + journal.delta

    def _head_back(self, now: float) -> None:
        for instance in self.journal.retirements:
            self.journal.keep(instance)
        super()._head_back(now)
        self.status_message = self._way_back
