"""Moving the control plane to the next Kubernetes version."""

from poolkeeper.aws.eks import Upgrades
from poolkeeper.aws.errors import refusals_failing
from poolkeeper.domain.cluster.control_plane import check_version, too_old
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Finding, Invalid, OperationFailed, Unreachable, some_of
from poolkeeper.domain.operation.cluster import VersionState
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Change
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.versions import MAX_SKEW
from poolkeeper.kube.lifecycle import kubelet_versions
from poolkeeper.services.context import Context
from poolkeeper.services.execution.run import Outcome, TaskRun, look_again

_LISTING_SECONDS = 8


def propose_version(
    context: Context, cluster: Cluster, plane: ControlPlane, version: str, force: bool = False
) -> Proposal | None:
    payload = {"version": version, "force": force}
    if version == plane.version:
        recorded = cluster.kubernetes_version == version or not cluster.identity
        return None if recorded else Proposal("version", f"Note that the control plane is at {version}", payload)
    eks = context.aws(cluster).upgrades(cluster.eks_name)
    if complaint := check_version(plane.version, version, eks.versions()):
        raise Invalid.of("version", complaint)
    change = Change(field="version", before=plane.version, after=version, effect="in-place")
    proposal = Proposal("version", f"Upgrade the control plane from {plane.version} to {version}", payload, [change])
    proposal.blockers = _insights(eks, version, force)
    insights = eks.insights(version, "WARNING")
    proposal.warnings = [Finding(code="UpgradeInsight", message=f"{insight}.") for insight in insights]
    if behind := sorted(name for name, (its, _) in eks.node_groups().items() if its != plane.version):
        message = (
            f"EKS wants managed node groups at {plane.version} first, and these are not: {some_of(behind)}. "
            "Roll them, or delete those that an adopted pool has left empty."
        )
        proposal.blockers.append(Finding(code="NodeGroupBehind", message=message))
    try:
        proposal.blockers += _skew(context, cluster, version, context.clock.now() + _LISTING_SECONDS)
    except Unreachable as error:
        message = f"The nodes' versions could not be read, and are checked before the upgrade starts: {error}"
        proposal.warnings.append(Finding(code="SkewUnknown", message=message))
    return proposal


def work_version(run: TaskRun, payload: Document) -> Outcome | None:
    cluster, plane, version = run.cluster, run.control_plane, payload["version"]
    state = run.operation.state_as(VersionState)
    eks = run.aws.upgrades(cluster.eks_name)
    if state.update_id and (progress := eks.progress(state.update_id))[0] in ("Failed", "Cancelled"):
        raise OperationFailed(f"EKS could not upgrade the control plane to {version}: {progress[1] or progress[0]}.")
    if plane.version == version and plane.status == "ACTIVE":
        cluster.kubernetes_version = version
        run.save(cluster)
        return None
    if plane.status not in ("ACTIVE", "UPDATING"):
        raise OperationFailed(f"EKS cluster {cluster.eks_name} is {plane.status}.")
    if plane.status == "ACTIVE" and not state.update_id:
        # A plan's blockers are only predictions, and this step cannot be taken back.
        if blockers := _insights(eks, version, payload["force"]) + _skew(run.context, cluster, version):
            raise OperationFailed(" ".join(blocker.message for blocker in blockers))
        cluster.applied.addons_owed = version
        run.save(cluster)
        with refusals_failing(f"upgrade the control plane to {version}"):
            state.update_id = eks.start(version, payload["force"], run.operation.id)
        run.note("UpgradeStarted", f"EKS is moving the control plane to {version}, as update {state.update_id}")
    return look_again(run, "EKS is updating the control plane")


def _insights(eks: Upgrades, version: str, force: bool) -> list[Finding]:
    remedy = "Mend it, or upgrade with force."
    failing = [] if force else eks.insights(version, "ERROR")
    return [Finding(code="UpgradeInsight", message=f"EKS's upgrade insight fails: {why}. {remedy}") for why in failing]


def _skew(context: Context, cluster: Cluster, version: str, deadline: float | None = None) -> list[Finding]:
    if not (old := too_old(kubelet_versions(context.kube(cluster).api, deadline), version)):
        return []
    message = f"These nodes would be over {MAX_SKEW} versions behind {version}: {some_of(old)}. Roll them first."
    return [Finding(code="NodeSkew", message=message)]
