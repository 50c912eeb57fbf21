"""The steps of the stack machine: which stack is to become what."""

from typing import Literal

from poolkeeper.domain.cluster.records import Identity
from poolkeeper.services.execution.converge import NEVER_LIVED, StackWork
from poolkeeper.services.execution.run import Outcome, Run
from poolkeeper.services.kinds.drivers import driver_for
from poolkeeper.services.kinds.identity import deploy_identity, settle_identity
from poolkeeper.services.pools.release import hand_back
from poolkeeper.stacks.cluster import cluster_template
from poolkeeper.store.slots import free_slot

Purpose = Literal["deploy", "settle", "cluster"]


def advance_stack(run: Run, purpose: Purpose) -> Outcome:
    step = {"deploy": _deploy, "settle": _settle, "cluster": _deploy_cluster}[purpose]
    outcome = None if run.operation.given_up else step(run)
    if outcome is None:
        release_slot(run)
    run.save()
    return outcome or Outcome(next="done")


def await_stack(run: Run, stack_name_or_id: str, token: str) -> None:
    """Token first, read second: an event that came before the token was stored is made up for here."""
    run.operation.task_token = token
    run.save()
    stack = run.aws.stacks.describe(stack_name_or_id)
    if stack and not stack.busy:
        run.context.workflows.wake(token)


def release_slot(run: Run) -> None:
    if run.operation.journal.holds_stack_slot:
        free_slot(run.context.store.table, run.cluster, run.operation.id)
        run.operation.journal.holds_stack_slot = False


def _deploy(run: Run) -> Outcome | None:
    """Widen first: the goal's configuration, in bounds that let nodes come and go."""
    work = run.operation.work
    goal, ref = work.goal, work.goal_stack
    if work.committed or run.operation.status == "PAUSED":
        return None
    deploying = work.began or work.course == "forward"
    if goal and ref and deploying and (outcome := deploy_identity(run, goal) or driver_for(run).widen(ref, goal)):
        return outcome
    work.deployed_turn = work.turn
    return None


def _settle(run: Run) -> Outcome | None:
    """Narrow last, and remove the stacks whose nodes have gone."""
    if run.operation.type == "release":
        hand_back(run)
        return None
    work, driver = run.operation.work, driver_for(run)
    goal, goal_ref = work.goal, work.goal_stack
    deploying = work.began or work.course == "forward"
    if goal and goal_ref and deploying and (outcome := driver.narrow(goal_ref, goal)):
        return outcome
    for ref in [ref for ref in work.stacks if ref is not goal_ref]:
        if outcome := driver.remove(ref):
            return outcome
        work.stacks.remove(ref)
        work.removed = ref
        if ref.adopted:
            run.note("GroupEmptied", f"Group {ref.name} is empty and can launch nothing. It is yours to delete")
        else:
            run.note("StackDeleted", f"{'Stack' if ref.is_stack else 'NodePool'} {ref.name} is gone")
        run.save(also=(run.context.store.disown_stack(run.cluster, ref.name),))
    return settle_identity(run) if deploying or not goal else None


def _deploy_cluster(run: Run) -> Outcome | None:
    if run.operation.ending:
        return None
    cluster, ref = run.cluster, run.operation.work.stacks[0]
    rules = run.context.settings.role_rules(cluster.account)
    template = cluster_template(
        cluster.name, run.control_plane, run.context.access_principal(cluster), rules, cluster.encrypted_files
    )
    ref.id = None  # by name, because an earlier registration's dead stack makes way for a new one
    work = StackWork(run, ref, "cluster")
    if work.stack and work.stack.status in NEVER_LIVED and not work.was_made_with(template):
        return work.remove()
    if work.stack and work.stack.status == "DELETE_FAILED" and not cluster.identity:
        return work.remove()  # no node has ever had its roles
    if outcome := work.converge(template):
        return outcome
    assert work.stack
    cluster.stack, cluster.stack_status = ref, work.stack.status
    cluster.identity = Identity.from_outputs(work.stack.outputs)
    run.save(cluster, also=(run.context.store.own_stack(cluster, ref.name, None),))
    return None
