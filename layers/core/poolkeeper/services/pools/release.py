"""Handing a pool back, running."""

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.names import CLUSTER_TAG, POOL_LABEL, POOL_TAG
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.kube.cluster import in_parallel
from poolkeeper.services.execution.run import Run


def hand_back(run: Run[Operation]) -> None:
    store = run.context.store
    if not (pool := store.pool(run.cluster.name, run.operation.node_pool or "")):
        return
    refs = [*pool.stacks, *filter(None, [pool.identity_stack])]
    run.save(also=tuple(store.disown_stack(run.cluster, ref.name) for ref in refs))
    for ref in refs:
        if ref.adopted:
            _restore(run, ref, pool.name, ref.adopted.rebalanced)


def _restore(run: Run[Operation], ref: StackRef, pool: str, rebalanced: bool) -> None:
    groups = run.aws.groups
    if not (group := groups.describe([ref.name]).get(ref.name)) or CLUSTER_TAG not in group.tags:
        return
    try:
        kube, members = run.context.kube(run.cluster), {member.id for member in group.members}
        labelled = [node.name for node in kube.nodes(f"{POOL_LABEL}={pool}") if node.instance_id in members]
        in_parallel(lambda name: kube.label(name, {POOL_LABEL: None}), labelled)
    except Unreachable as error:
        run.note("LabelsLeft", f"The nodes keep the label {POOL_LABEL}: {error}")
    if rebalanced and "AZRebalance" in group.suspended:
        groups.resume(group.name, "AZRebalance")
    # The cluster's tag is what gives us rights over the group, so it goes last.
    for key in (POOL_TAG, CLUSTER_TAG):
        if key in group.tags:
            groups.untag(group.name, key)
