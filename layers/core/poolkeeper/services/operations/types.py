"""The types of operation, a row each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from poolkeeper.aws.workflows import execution_arn
from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.domain.operation.cluster import ClusterTask
from poolkeeper.domain.operation.operation import Operation, OperationType
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Plan, plan_id
from poolkeeper.services.clusters.registration import draft_registration
from poolkeeper.services.clusters.tasks import (
    addons,
    control_plane,
    decommission,
    manifests,
    service_accounts,
    upgrades,
)
from poolkeeper.services.context import Context
from poolkeeper.services.documents.apply import draft_apply, draft_upgrade
from poolkeeper.services.documents.decommission import draft_decommission
from poolkeeper.services.documents.planner import draft_pool_task
from poolkeeper.services.execution.run import Outcome, TaskRun
from poolkeeper.services.planning.drafts import ClusterDraft, Draft, Intake
from poolkeeper.services.planning.planner import Planner
from poolkeeper.services.pools.adopt import draft_adopt, draft_release
from poolkeeper.services.pools.create import draft_creates
from poolkeeper.services.pools.revisions import draft_rollback
from poolkeeper.services.pools.scale import draft_delete_nodes, draft_evacuation, draft_node_repair, draft_scale
from poolkeeper.services.pools.update import draft_delete, draft_repair, draft_update

_Drafter = Callable[[Intake], Draft | None]
_TaskStep = Callable[[TaskRun, Document], Outcome | None]


@dataclass(frozen=True)
class OperationRow:
    machine: str  # The end of its state machine's name.
    draft: _Drafter  # Plans a request. None means that there is nothing to do.
    step: _TaskStep | None = None  # Takes one step of a cluster task. None means that it is done.


def _on_pool(machine: str, draft: Callable[[Planner, str, Document, str], Draft | None]) -> OperationRow:
    def for_request(intake: Intake) -> Draft | None:
        if intake.request.task:
            return draft_pool_task(intake)
        planner = _planner_for_pools(intake)
        if not intake.request.pool:
            raise Invalid.of("nodePool", "is required")
        return draft(planner, intake.request.pool, intake.request.body, intake.id)

    return OperationRow(machine, for_request)


def _create(intake: Intake) -> Draft | None:
    if intake.request.task:
        return draft_pool_task(intake)
    return draft_creates(_planner_for_pools(intake), intake.request.body, intake.id)


def _planner_for_pools(intake: Intake) -> Planner:
    planner = intake.planner()
    if (cluster := planner.cluster).status == "DELETING" and cluster.apply_id:
        raise Conflict("OperationInProgress", f"Operation {cluster.apply_id} is decommissioning {cluster.name}.")
    return planner


def _draft_cluster_task(intake: Intake) -> ClusterDraft:
    cluster, task = intake.context.require_cluster(intake.request.cluster), intake.request.task
    assert task
    if cluster.operation_id:
        raise Conflict("OperationInProgress", f"Cluster {cluster.name} is held by operation {cluster.operation_id}.")
    plan = Plan(id=plan_id(task.key), steps=[task.summary])
    return ClusterDraft(intake.id, intake.request.type, plan, cluster, ClusterTask)


def _cluster_task(step: _TaskStep) -> OperationRow:
    return OperationRow("run-chore", _draft_cluster_task, step)


TYPES: Mapping[OperationType, OperationRow] = {
    "create": OperationRow("create-node-pool", _create),
    "create-many": OperationRow("create-node-pool", _create),
    "update": _on_pool("update-node-pool", draft_update),
    "rollback": _on_pool("update-node-pool", draft_rollback),
    "repair": _on_pool("update-node-pool", draft_repair),
    "adopt": _on_pool("update-node-pool", draft_adopt),
    "release": _on_pool("update-node-pool", draft_release),
    "scale": _on_pool("update-node-pool", draft_scale),
    "delete-nodes": _on_pool("update-node-pool", draft_delete_nodes),
    "repair-nodes": _on_pool("update-node-pool", draft_node_repair),
    "evacuate": _on_pool("update-node-pool", draft_evacuation),
    "delete": _on_pool("delete-node-pool", draft_delete),
    "register": OperationRow("register-cluster", draft_registration),
    "apply": OperationRow("apply-cluster", draft_apply),
    "upgrade": OperationRow("apply-cluster", draft_upgrade),
    "decommission": OperationRow("apply-cluster", draft_decommission),
    "control-plane": _cluster_task(control_plane.work_control_plane),
    "version": _cluster_task(upgrades.work_version),
    "addons": _cluster_task(addons.work_addons),
    "service-accounts": _cluster_task(service_accounts.work_service_accounts),
    "manifests": _cluster_task(manifests.work_manifests),
    "load-balancers": _cluster_task(decommission.work_load_balancers),
    "eksctl-stacks": _cluster_task(decommission.work_eksctl_stacks),
    "oidc-provider": _cluster_task(service_accounts.work_oidc_provider),
    "identity": _cluster_task(decommission.work_identity),
    "remove-control-plane": _cluster_task(control_plane.work_remove_control_plane),
    "volumes": _cluster_task(decommission.work_volumes),
}


def execution_of(context: Context, operation: Operation) -> str:
    """The ARN of the execution that we start for an operation. Each takeover by the sweeper counts one on."""
    name = operation.id if operation.executions == 1 else f"{operation.id}-{operation.executions}"
    return execution_arn(context.settings.state_machine_prefix + TYPES[operation.type].machine, name)
