"""One step of moving a pool's nodes: look, decide, journal, act. Any step can die and be run again."""

from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.operation import survey
from poolkeeper.domain.rollout.engine import Launch, NextAction, NodeLoad, Retire, Situation, Stuck, Wait, next_actions
from poolkeeper.kube.cluster import Kube
from poolkeeper.services.context import ClusterGone
from poolkeeper.services.execution.fleet_pause import heed_fleet_pause
from poolkeeper.services.execution.run import Outcome, Run
from poolkeeper.services.kinds.drivers import driver_for
from poolkeeper.services.kinds.inventory import read_inventory
from poolkeeper.services.rollout import failure_policy as setbacks
from poolkeeper.services.rollout.aside import work_aside
from poolkeeper.services.rollout.draining import Drainer
from poolkeeper.services.rollout.joining import check_joiners
from poolkeeper.services.rollout.loads import MOST_SET_ASIDE, read_loads
from poolkeeper.services.rollout.marks import mark_nodes, relabel_nodes
from poolkeeper.services.rollout.report import report
from poolkeeper.services.rollout.termination_hook import place_hook, tend_hook
from poolkeeper.services.rollout.traffic import Traffic
from poolkeeper.services.rollout.watching import Verdict, assess


def move_nodes(run: Run) -> Outcome:
    operation, work = run.operation, run.operation.work
    if operation.status == "PAUSED":
        return Outcome(next="paused")
    operation.parked = False
    if operation.given_up > 1 and not work.aside:
        return Outcome(next="done")
    has_stack_to_deploy = operation.type != "delete" and not (work.aside or operation.given_up or work.committed)
    if work.deployed_turn != work.turn and has_stack_to_deploy:
        run.save()
        return Outcome(next="turned")

    heed_fleet_pause(run)
    turn, outcome = work.turn, Outcome(next="working", seconds=run.context.settings.node_poll_seconds)
    try:
        if operation.pause_requested_by:
            run.pause(f"{operation.pause_requested_by} asked for it. To go on,")
        else:
            outcome = (work_aside(run) if work.aside else _Step(run).take()) or outcome
            operation.journal.unreachable_since = None
    except Unreachable as error:
        _on_unreachable(run, error)
    run.save()
    if operation.stored_status == "PAUSED":
        return Outcome(next="paused")
    return Outcome(next="turned") if work.turn != turn and not operation.finished else outcome


def _on_unreachable(run: Run, error: Unreachable) -> None:
    """Unknown is never drained: nothing moves until the API answers."""
    operation, journal = run.operation, run.operation.journal
    journal.unreachable_since = journal.unreachable_since or run.now
    operation.status_message = f"Waiting for the Kubernetes API: {error}"
    if run.now > journal.unreachable_since + operation.options.join_timeout:
        run.pause(f"the Kubernetes API cannot be used: {error}. When it answers again,")


class _Step:
    """Its methods return None when the state machine should wait and look again."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.operation = operation = run.operation
        self.journal = operation.journal
        self.driver = driver_for(run)
        self.kube = self._kube()
        self.driver.complete_launch()
        pool, stacks = operation.node_pool or "", operation.work.stacks
        self.inventory: PoolInventory = read_inventory(
            run.context, run.cluster, pool, stacks, self.kube, self.journal.joining
        )

    def take(self) -> Outcome | None:
        run, operation, inventory, kube = self.run, self.operation, self.inventory, self.kube
        for name in survey.catch_up(operation, inventory, run.now):
            run.note("Retired", f"{name} has ended")
        tend_hook(run, inventory, kube)
        if operation.given_up:
            self.driver.terminate(inventory)
            return self._conclude()
        self.driver.guard(inventory)
        self.driver.terminate(inventory)
        if self.journal.pending_launch or operation.paused:
            return None

        if any(move.stage == "returning" for move in self.journal.moves.values()):
            self._take_back()
            return Outcome(next="working")
        verdict = Verdict()
        if kube and operation.work.goal:
            if overdue := check_joiners(run, inventory, kube):
                stages = "; ".join(f"{instance} {stage}" for instance, stage in list(overdue.items())[:3])
                message = f"New nodes did not join within {operation.options.join_timeout} s: {stages}."
                setbacks.on_failure(run, message, list(overdue))
                return None
            verdict = assess(run, inventory, kube)
        if verdict.failure:
            setbacks.on_failure(run, verdict.failure, [n.id for n in inventory.live if survey.is_new(operation, n)])
            return None
        if verdict.closed_gate:
            run.pause(f"gate {verdict.closed_gate} was not OK within {operation.options.health.timeout} s. When it is,")
            return None

        # Pods can only hold a node back, and reading them takes a request a node. So they are read if one could move.
        now = survey.situation(operation, inventory, dict.fromkeys(inventory.nodes, NodeLoad()), verdict.hold)
        actions = [] if self._nothing_to_move(now) else self._decide(now)
        if not all(isinstance(action, Wait) for action in actions):
            now = survey.situation(operation, inventory, read_loads(run, inventory, kube), verdict.hold)
            actions = self._decide(now)
        if not actions and not self.journal.watches:
            report(operation, inventory, now)
            return self._conclude()
        turn = operation.work.turn
        acted = self._apply(actions, now)
        if operation.paused or operation.work.turn != turn:
            report(operation, inventory, now)
            return None
        if self._advance_moves(verdict, now) or acted:
            return Outcome(next="working")
        if self.journal.only_booting:
            return Outcome(next="working", seconds=run.context.settings.boot_poll_seconds)
        return None

    def _kube(self) -> Kube | None:
        try:
            return self.run.context.kube(self.run.cluster)
        except ClusterGone:
            if self.operation.work.goal and not self.operation.given_up:
                raise
            return None  # its pods went with it, so there is nothing to drain

    def _take_back(self) -> None:
        """Nodes that stay after all count as capacity again before anything is decided."""
        if self.kube:
            mark_nodes(self.run, self.inventory, self.kube, finishing=False)
        Traffic(self.run, self.inventory).restore()

    def _nothing_to_move(self, now: Situation) -> bool:
        """A change in place waits for no node: not for a broken one, nor for one that an autoscaler asked for."""
        journal = self.journal
        at_size = journal.size == journal.base and not journal.net and self.operation.work.before
        return bool(at_size and not (journal.moves or journal.joining or now.hold or any(m.old for m in now.members)))

    def _decide(self, now: Situation) -> list[NextAction]:
        pace = self.operation.options.pace(self.operation.work.scale)
        if len(self.journal.set_aside) >= MOST_SET_ASIDE:
            reason = "too many nodes cannot be drained"
            return [Wait(reason) if self.journal.moves else Stuck("Blocked", reason)]
        options = self.operation.options
        gated = self.operation.work.is_rollout and options.health.gates and not options.max_batch_size
        return next_actions(now, pace.single() if now.canary or gated else pace)

    def _apply(self, actions: list[NextAction], now: Situation) -> bool:
        """Returns whether it is worth looking again at once."""
        run, operation, journal = self.run, self.operation, self.journal
        launched = True
        for action in actions or [Wait("Waiting for the moved pods to be Ready")]:
            if isinstance(action, Launch):
                operation.status_message = "Launching nodes"
                launched &= self.driver.launch(self.inventory, action.zone, action.count)
                if journal.pending_launch:
                    return False
            elif isinstance(action, Retire) and launched:
                node = self.inventory.nodes[action.id]
                journal.record_choice(node.id, node.name, node.member.zone, action.claims, run.now)
                soaks = now.canary or operation.options.health.gates
                if soaks and operation.work.is_rollout and operation.work.must_go(node):
                    journal.soak_since = run.now
                operation.work.began, operation.status_message = True, f"Retiring {node.name}"
                run.note("Retiring", operation.status_message, node=node.id)
            elif isinstance(action, Stuck):
                setbacks.on_stuck(run, action)
                return False
            elif isinstance(action, Wait):
                blocker = next((move.blockers[0] for move in journal.moves.values() if move.blockers), None)
                operation.status_message = f"Waiting: {blocker}" if blocker else action.reason
                if now.promised and not journal.joining and not journal.moves:
                    if setbacks.has_stalled(run, operation.options.join_timeout):
                        setbacks.on_failure(
                            run, f"Auto Scaling did not launch the {now.promised} nodes that it wants.", []
                        )
                    return False
        if launched:
            journal.stalled_since = None
        elif operation.work.shortage == "undo" and not operation.ending and journal.exhausted.keys() >= set(now.zones):
            setbacks.on_shortage(run)  # before pods come to depend on the part that launched
        return not launched

    def _advance_moves(self, verdict: Verdict, now: Situation) -> bool:
        run, inventory, journal = self.run, self.inventory, self.journal
        traffic = Traffic(run, inventory)
        traffic.plan()
        report(self.operation, inventory, now)
        run.save()
        # Pods are steered away from every old node before the first one moves.
        if self.kube and not (
            mark_nodes(run, inventory, self.kube, finishing=False) and relabel_nodes(run, inventory, self.kube)
        ):
            return True
        traffic.deregister()

        drainer = Drainer(run, inventory, self.kube, verdict.recovering)
        if drained := drainer.drain():
            run.save()
            self.driver.terminate(inventory)
        for instance, move in journal.moves.items():
            if move.stage == "draining" and move.blockers:
                if not drainer.overdue(move) or self.operation.options.drain.force:
                    continue
                journal.set_aside[instance] = move.blockers
                journal.release(instance)
                journal.soak_since = journal.soak_since if journal.watches else None  # no pod moved
                run.note("DrainBlocked", f"Going on with other nodes: {move.blockers[0]}", node=instance)
        report(self.operation, inventory, now)
        return drained

    def _conclude(self) -> Outcome | None:
        run, inventory, operation = self.run, self.inventory, self.operation
        if self.kube and not mark_nodes(run, inventory, self.kube, finishing=True):
            return Outcome(next="working")
        Traffic(run, inventory).restore()
        if not operation.given_up:
            if self.kube and not relabel_nodes(run, inventory, self.kube):
                return Outcome(next="working")
            self.driver.retag(inventory)
            place_hook(run, inventory)
        operation.work.committed, operation.nodes, operation.status_message = True, [], "Finishing"
        return Outcome(next="done")
