"""Removing what a cluster has beside its pools. Of what is not ours, only what the plan lists is touched."""

from typing import Any

from poolkeeper.aws.leftovers import Leftovers
from poolkeeper.domain.errors import OperationFailed, Unreachable
from poolkeeper.domain.facts import ControlPlane
from poolkeeper.domain.records import Cluster, StackRef
from poolkeeper.kube.lifecycle import delete_source
from poolkeeper.services.chores.ownership import Leaving, users_of_identity
from poolkeeper.services.chores.waiting import has_waited, look_again, refusals_failing, some_of
from poolkeeper.services.context import Context
from poolkeeper.services.steps.converge import StackWork
from poolkeeper.services.steps.run import Outcome, Run

# With the default poll interval, a look takes ten seconds.
_LOOKS_FOR_CONTROLLERS = 6
_LOOKS_OF_PATIENCE = 30
_DELETES_PER_STEP = 40


def work_load_balancers(run: Run, payload: dict[str, Any]) -> Outcome | None:
    """Their Services and Ingresses go first, or a controller would make them again."""
    cluster, memo = run.cluster, run.operation.memo
    plane = run.aws.eks.describe(cluster.eks_name)
    if "controllersAct" not in memo:
        try:
            sources = payload["sources"] if plane and cluster.identity else []
            deleted = [delete_source(run.context.kube(cluster).api, source) for source in sources]
            memo["controllersAct"] = any(deleted)
        except Unreachable as error:
            if not has_waited(run, "Kubernetes", _LOOKS_FOR_CONTROLLERS):
                return look_again(run, f"Waiting for the Kubernetes API: {error}")
            memo["controllersAct"] = False
    leftovers = _leftovers(run.context, cluster, plane)
    present = leftovers.balancing()
    if not (listed := [item for item in present if item.id in payload["ids"]]):
        return _refuse_newcomers(present)
    if memo["controllersAct"] and not has_waited(run, "controllers", _LOOKS_FOR_CONTROLLERS):
        return look_again(run, f"Waiting for the cluster's controllers to delete {some_of(listed)}")
    if has_waited(run, "deletes", _LOOKS_OF_PATIENCE):
        raise OperationFailed(f"Still in use, and so not deleted: {some_of(listed)}.")
    run.recheck()
    for item in listed[:_DELETES_PER_STEP]:
        with refusals_failing(f"delete {item}"):
            leftovers.delete(item)
    return look_again(run, f"Deleting {some_of(listed)}")


def work_identity(run: Run, _: dict[str, Any]) -> Outcome | None:
    cluster, aws = run.cluster, run.aws
    work = StackWork(run, StackRef(name=cluster.stack.name), "identity")
    if not run.operation.work.began:
        # A controller can make one for as long as it has a node. This is the last moment with a way into Kubernetes.
        _refuse_newcomers(_leftovers(run.context, cluster, run.aws.eks.describe(cluster.eks_name)).balancing())
    if work.stack and not work.stack.busy:
        if users := users_of_identity(run.context, cluster, work.stack, Leaving()):
            raise OperationFailed(f"The cluster's node roles are still used by {some_of(users)}. Remove those first.")
        if cluster.identity and cluster.identity.files:
            run.recheck()
            aws.files(cluster.identity.files).clear("", ())
    if outcome := work.remove():
        return outcome
    cluster.identity = None
    run.save(cluster)
    return None


def work_volumes(run: Run, payload: dict[str, Any]) -> Outcome | None:
    leftovers = _leftovers(run.context, run.cluster, None)
    present = leftovers.volumes()
    if not (listed := {volume: state for volume, state in present.items() if volume in payload["ids"]}):
        return _refuse_newcomers(sorted(present))
    free = [volume for volume, state in listed.items() if state in ("available", "error")]
    run.recheck()
    for volume in free[:_DELETES_PER_STEP]:
        with refusals_failing(f"delete volume {volume}"):
            leftovers.delete_volume(volume)
    if not free and has_waited(run, "volumes", _LOOKS_OF_PATIENCE):
        raise OperationFailed(f"Still attached, and so not deleted: {some_of(sorted(listed))}.")
    return look_again(run, f"Deleting {some_of(sorted(listed))}")


def _leftovers(context: Context, cluster: Cluster, plane: ControlPlane | None) -> Leftovers:
    return context.aws(cluster).leftovers(cluster.eks_name, plane.vpc_id if plane else None)


def _refuse_newcomers(present: list[Any]) -> Outcome | None:
    if present:
        raise OperationFailed(f"Not in the plan, and so not deleted: {some_of(present)}.")
    return None
