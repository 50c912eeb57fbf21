"""Moving the control plane to the next Kubernetes version, and installing EKS add-ons or moving them with it."""

from fnmatch import fnmatchcase

from poolkeeper.aws.eks import Upgrades
from poolkeeper.aws.errors import refusals_failing
from poolkeeper.domain.cluster.control_plane import CORE_ADDONS, addon_version, check_version, too_old
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Finding, Invalid, OperationFailed, Unreachable, some_of
from poolkeeper.domain.operation.cluster import AddonsState, VersionState
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Change
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.versions import MAX_SKEW
from poolkeeper.kube.lifecycle import kubelet_versions
from poolkeeper.services.context import Context
from poolkeeper.services.execution.run import Outcome, TaskRun, has_waited, look_again

_LISTING_SECONDS = 8
# No node is Ready without these. Any other cannot become ACTIVE before there are nodes.
_BEFORE_NODES = ("vpc-cni", "kube-proxy")
# A conflict with what was installed by hand fails an add-on within seconds.
_LOOKS_FOR_CONFLICTS = 3
# What eksctl and EKS's guides call an add-on's role. The templates grant passing these.
_USUAL_ROLES = ("eksctl-*", "AmazonEKS*")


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


def propose_addons(
    context: Context,
    cluster: Cluster,
    plane: ControlPlane | None,
    asked: dict[str, str] | None,
    version: str | None,
    core: bool,
) -> Proposal | None:
    """What `asked` pins is remembered, for an upgrade that names no add-ons."""
    stored = cluster.applied.addons
    upgrading = bool(plane and version and (version != plane.version or cluster.applied.addons_owed))
    if not (target := version or (plane.version if plane else None)) or (asked is None and not upgrading and not core):
        return None
    named, eks = stored if asked is None else asked, context.aws(cluster).upgrades(cluster.eks_name)
    installed = eks.addons() if plane else {}
    proposal, moves, complaints = Proposal("addons", ""), dict[str, str](), []
    for name in dict.fromkeys([*(CORE_ADDONS if core else ()), *named, *(installed if upgrading else ())]):
        found, pin = installed.get(name), named.get(name, "default")
        present = found.version if found else None
        if present and not upgrading and pin in ("default", present):
            moves |= {name: present} if found and found.status in ("CREATE_FAILED", "UPDATE_FAILED") else {}
        elif (offer := eks.offer(name, target)) is None and name not in named:
            message = f"Add-on {name} has no version for {target}, and is left at {present}."
            proposal.blockers.append(Finding(code="AddonIncompatible", message=message))
        elif offer is None or pin not in ("default", *offer.versions):
            choices = f"; it has {', '.join(offer.versions[:5])}" if offer else ""
            complaints.append((f"addons.{name}", f"EKS has no {pin} version for {target}{choices}"))
        elif (goal := addon_version(present, offer, upgrading) if pin == "default" else pin) != present:
            moves[name] = goal
            proposal.changes.append(Change(field=f"addons.{name}", before=present, after=goal, effect="in-place"))
            if found and found.role_arn and not _may_pass(context, found.role_arn):
                message = (
                    f"Add-on {name} cannot be updated without passing its role {found.role_arn} on. "
                    "Ask whoever deploys Poolkeeper to add that to AllowedWorkloadRoles."
                )
                proposal.blockers.append(Finding(code="AddonRoleNotAllowed", message=message))
    Invalid.raise_for(complaints)
    if not moves and not upgrading and named == stored:
        return None
    if upgrading and (unmanaged := [name for name in CORE_ADDONS if name not in installed and name not in moves]):
        message = f"Not EKS add-ons here, and so yours to upgrade if you run them: {', '.join(unmanaged)}."
        proposal.warnings.append(Finding(code="SelfManagedAddons", message=message))
    proposal.summary = f"Set add-ons {', '.join(moves)}" if moves else "Note the add-ons' versions"
    proposal.payload = {"moves": list(map(list, moves.items())), "named": named, "settles": upgrading}
    return proposal


def work_addons(run: TaskRun, payload: Document) -> Outcome | None:
    """Moves one add-on at a time, so that the network and DNS never change at once. None is ever removed."""
    cluster = run.cluster
    eks = run.aws.upgrades(cluster.eks_name)
    for name, version in payload["moves"]:
        if not _move(run, eks, name, version):
            return look_again(run, f"EKS is bringing add-on {name} to {version}")
    cluster.applied.addons = payload["named"]
    if payload["settles"]:
        cluster.applied.addons_owed = None
    run.save(cluster)
    return None


def _may_pass(context: Context, role_arn: str) -> bool:
    patterns = [*(f"*:role/{name}" for name in _USUAL_ROLES), *context.settings.allowed_workload_roles]
    return any(fnmatchcase(role_arn, pattern) for pattern in patterns)


def _move(run: TaskRun, eks: Upgrades, name: str, version: str) -> bool:
    """Returns whether the add-on is at that version."""
    updates, token, addon = run.operation.state_as(AddonsState).update_ids, run.operation.id, eks.addon(name)
    if updates.get(name):
        status, errors = eks.progress(updates[name], name)
        if status in ("Failed", "Cancelled"):
            raise OperationFailed(f"Add-on {name} could not move to {version}: {errors or status}.")
        return status == "Successful"
    if addon and addon.status == "CREATE_FAILED":
        remedy = f"Mend that, delete the add-on with `aws eks delete-addon --preserve --addon-name {name}`"
        raise OperationFailed(f"Add-on {name} could not be installed: {addon.issues}. {remedy}, and apply again.")
    if addon and addon.version == version and addon.status in ("ACTIVE", "DEGRADED", "CREATING"):
        if addon.status != "CREATING":
            return True
        return name not in _BEFORE_NODES and has_waited(run, f"add-on {name}", _LOOKS_FOR_CONFLICTS)
    if addon and addon.status in ("CREATING", "UPDATING", "DELETING"):
        return False
    run.recheck()
    with refusals_failing(f"bring add-on {name} to {version}"):
        if addon:
            updates[name] = eks.update_addon(name, version, addon.role_arn, token)
        else:
            eks.create_addon(name, version, token)
    return False
