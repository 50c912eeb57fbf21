"""Planning, setting up and removing service accounts. Each has a stack with its role, and a Kubernetes object."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from poolkeeper.domain.cluster.addons import role_parts
from poolkeeper.domain.cluster.manifests import Address, differences
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.cluster.service_accounts import KeptAccount, ServiceAccount, object_of, part_of
from poolkeeper.domain.errors import Finding, Invalid, OperationFailed, Unreachable
from poolkeeper.domain.operation.cluster import ServiceAccountsState
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Change
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.kube.applier import Applier, Refused, has_pod_identity_agent
from poolkeeper.services.clusters.tasks import document_access
from poolkeeper.services.context import ClusterGone, Context
from poolkeeper.services.execution.converge import UPDATABLE, deploy_extra_stack, remove_extra_stack
from poolkeeper.services.execution.run import AT_ONCE, Outcome, TaskRun
from poolkeeper.stacks import control_plane
from poolkeeper.stacks.workloads import AUDIENCE, oidc_template, part_name, service_account_template

OIDC_PART = "oidc-provider"
MANAGER = "poolkeeper-service-accounts"
_THREADS = 4  # CloudFormation's request rates are low
_AT_ONCE = 4


def work_service_accounts(run: TaskRun, payload: Document) -> Outcome | None:
    if payload.get("last"):
        return _decommission(run, payload["remove"])
    if isinstance(api := document_access.open_access(run), Outcome):
        return api
    applier = Applier(api, MANAGER)
    if "remove" in payload:
        return _each(run, {key: partial(_remove, run, applier, key) for key in payload["remove"]})
    accounts = [ServiceAccount.model_validate(account) for account in payload["apply"]]
    if any(account.type == "irsa" for account in accounts) and (outcome := _provide_oidc(run)):
        return outcome
    return _each(run, {account.key: partial(_set_up, run, applier, account) for account in accounts})


def work_oidc_provider(run: TaskRun, payload: Document) -> Outcome | None:
    return remove_extra_stack(run, OIDC_PART)


def _decommission(run: TaskRun, keys: list[str]) -> Outcome | None:
    try:
        api = document_access.document_api(run.context, run.cluster)
    except ClusterGone:
        api = None
    applier = Applier(api, MANAGER) if api else None
    if outcome := _each(run, {key: partial(_remove, run, applier, key) for key in keys}):
        return outcome
    for part in role_parts(run.cluster.extra_stacks):
        if outcome := remove_extra_stack(run, part):
            return outcome
    if run.cluster.applied.manifests:
        run.cluster.applied.manifests = {}
        run.save(run.cluster)
    if run.cluster.applied.document_role_arn:
        run.cluster.applied.document_role_arn = None
        run.save(run.cluster)
    return remove_extra_stack(run, document_access.PART)


def _each(run: TaskRun, steps: dict[str, Callable[[], Outcome | None]]) -> Outcome | None:
    """Works on a few service accounts at a time. The failure of one does not hold up the others."""
    ended = run.operation.state_as(ServiceAccountsState).ended
    waits = []
    for key in [key for key in steps if key not in ended][:_AT_ONCE]:
        try:
            if outcome := steps[key]():
                waits.append(outcome)
            else:
                ended[key] = ""
        except (OperationFailed, Refused) as error:
            subject = f"service account {key}"
            cause = document_access.failure(run.context, subject, error) if isinstance(error, Refused) else error
            if not isinstance(cause, OperationFailed):
                raise cause from None
            ended[key] = str(cause)[:500]
            if kept := run.cluster.applied.service_accounts.get(key):
                _keep(run, kept.model_copy(update={"status": "ERROR", "status_message": ended[key]}))
    if len(ended) < len(steps):
        # Only a stack that is busy sends an event.
        return min(waits, key=lambda wait: wait.next != "working", default=AT_ONCE)
    if failed := [f"{key}: {cause}" for key, cause in ended.items() if cause]:
        run.save()
        raise OperationFailed(f"{len(failed)} of {len(steps)} service accounts failed. {' '.join(failed[:3])}")
    return None


def _provide_oidc(run: TaskRun) -> Outcome | None:
    """A provider that is there already is used, and never changed."""
    cluster, state = run.cluster, run.operation.state_as(ServiceAccountsState)
    if state.provider_arn:
        return None
    issuer = run.aws.eks.issuer_of(cluster.eks_name)
    if issuer.audiences is None or OIDC_PART in cluster.extra_stacks:
        name = part_name("oidc", cluster.name, run.context.settings.deployment, cluster.eks_name)
        outcome = deploy_extra_stack(run, OIDC_PART, name, oidc_template(cluster.name, issuer.url))
        if isinstance(outcome, Outcome):
            return outcome
    elif AUDIENCE not in issuer.audiences:
        raise OperationFailed(
            f"The cluster's OIDC provider does not take {AUDIENCE}. "
            "Run: aws iam add-client-id-to-open-id-connect-provider "
            f"--open-id-connect-provider-arn {issuer.provider_arn} --client-id {AUDIENCE}"
        )
    state.provider_arn = issuer.provider_arn
    return None


def _set_up(run: TaskRun, applier: Applier, account: ServiceAccount) -> Outcome | None:
    cluster, settings, key = run.cluster, run.context.settings, account.key
    address = Address.of(object_of(account, None))
    kept = cluster.applied.service_accounts.get(key) or KeptAccount(spec=account)
    state = run.operation.state_as(ServiceAccountsState)
    if key not in state.begun:
        # Who made the object is stored before it is made, as afterwards nothing tells.
        made = kept.made_object or not applier.get(address)
        state.begun.append(key)
        kept = _keep(run, KeptAccount(spec=account, role_arn=kept.role_arn, uid=kept.uid, made_object=made))
    provider, role_arn = state.provider_arn, account.role_arn
    rules = settings.workload_rules(cluster.account)
    if template := service_account_template(cluster.name, cluster.eks_name, account, provider, rules):
        name = part_name("workload", f"{cluster.name}/{key}", settings.deployment, cluster.eks_name)
        if isinstance(found := deploy_extra_stack(run, part_of(key), name, template), Outcome):
            return found
        role_arn = found["RoleArn"]
    run.recheck()
    applier.make_namespace(account.namespace)
    uid = applier.apply(object_of(account, role_arn))["metadata"]["uid"]
    if not template and (outcome := remove_extra_stack(run, part_of(key))):
        return outcome
    run.note("ServiceAccountReady", f"Service account {key} has role {role_arn}")
    _keep(run, kept.model_copy(update={"status": "READY", "role_arn": role_arn, "uid": uid}))
    return None


def _remove(run: TaskRun, applier: Applier | None, key: str) -> Outcome | None:
    if not (kept := run.cluster.applied.service_accounts.get(key)):
        return None
    bare = object_of(ServiceAccount(name=kept.spec.name, namespace=kept.spec.namespace), None)
    if applier and (live := applier.get(Address.of(bare))) and applier.has_applied(live, kept.uid):
        run.recheck()
        if kept.made_object:
            applier.delete(Address.of(bare), live)
        else:
            applier.apply(bare)  # which takes away only what we had set
    if outcome := remove_extra_stack(run, part_of(key)):
        return outcome
    del run.cluster.applied.service_accounts[key]
    run.note("ServiceAccountRemoved", f"Service account {key} is removed")
    run.save(run.cluster)
    return None


def _keep(run: TaskRun, kept: KeptAccount) -> KeptAccount:
    run.cluster.applied.service_accounts[kept.spec.key] = kept
    run.save(run.cluster)
    return kept


def propose_service_accounts(
    context: Context, cluster: Cluster, plane: ControlPlane | None, asked: list[ServiceAccount]
) -> Proposal | None:
    if not asked:
        return None
    document_access.require_rights(context, "serviceAccounts")
    kept = cluster.applied.service_accounts
    Invalid.raise_for(
        (f"serviceAccounts[{index}]{field}", message)
        for index, account in enumerate(asked)
        for field, message in objections_to_rights(
            context, cluster, account.role_arn, account.policy_arns, account.type == "pod-identity"
        )
    )
    changes = {account.key: _changes(account, kept.get(account.key)) for account in asked}
    settled = [kept[key] for key, found in changes.items() if not found]
    changes |= _drift(context, cluster, settled) if plane and settled else {}
    if not (due := [account for account in asked if changes[account.key]]):
        return None
    payload = {"apply": [account.wire() for account in due]}
    proposal = Proposal("service-accounts", f"Set up {_counted([account.key for account in due])}", payload)
    proposal.changes = [change for account in due for change in changes[account.key]]
    proposal.warnings = _warnings(context, cluster, plane, due)
    return proposal


def propose_service_account_removals(
    context: Context, cluster: Cluster, asked: list[ServiceAccount]
) -> Proposal | None:
    if not (keys := _left_out(cluster, asked)):
        return None
    document_access.require_rights(context, "serviceAccounts")
    changes = _removals(cluster, keys)
    return Proposal("service-accounts", f"Remove {_counted(keys)}", {"remove": keys}, changes, removes=True)


def kept_service_accounts(cluster: Cluster, asked: list[ServiceAccount]) -> list[Finding]:
    """Warns of the service accounts that a document leaves out but does not prune."""
    messages = (f"Service account {key} is not in the document, and is kept." for key in _left_out(cluster, asked))
    return [Finding(code="ServiceAccountNotInDocument", message=message) for message in messages]


def propose_workload_decommission(cluster: Cluster, plane: ControlPlane | None) -> dict[str, Proposal]:
    found, keys = {}, sorted(cluster.applied.service_accounts)
    things = [_counted(keys)] if keys else []
    things += ["the add-ons' roles"] if role_parts(cluster.extra_stacks) else []
    things += ["the role that applies documents"] if document_access.PART in cluster.extra_stacks else []
    if what := " and ".join(things):
        payload = {"remove": keys, "last": True}
        proposal = Proposal("service-accounts", f"Remove {what}", payload, _removals(cluster, keys))
        if plane and control_plane.PART not in cluster.extra_stacks and (count := len(cluster.applied.manifests)):
            message = f"The objects of {count} manifests stay as long as the control plane does. Prune them first."
            proposal.warnings.append(Finding(code="ManifestsStay", message=message))
        found["service-accounts"] = proposal
    if provider := cluster.extra_stacks.get(OIDC_PART):
        change = Change(field="oidcProvider", before=provider.name, after=None, effect="in-place")
        found["oidc-provider"] = Proposal("oidc-provider", "Remove the OIDC provider", changes=[change])
    return found


def objections_to_rights(
    context: Context, cluster: Cluster, role_arn: str | None, policy_arns: list[str] | None, by_pod_identity: bool
) -> list[tuple[str, str]]:
    settings, ask = context.settings, "ask whoever deploys Poolkeeper to"
    here = f"arn:{settings.partition}:iam::{cluster.account}:"
    if not role_arn:
        if not settings.workload_boundary:
            return [("", f"a role for it needs a permissions boundary; {ask} set WorkloadBoundary, or give a roleArn")]
        awss = f"arn:{settings.partition}:iam::aws:"
        foreign = [arn for arn in policy_arns or [] if not arn.startswith((here, awss))]
        return [(".policyArns", f"{arn} is neither AWS's nor of the cluster's account") for arn in foreign]
    # With IRSA the role's own trust policy names the service account, so naming the role gains nothing.
    if by_pod_identity:
        if not role_arn.startswith(here):
            return [(".roleArn", f"must be in the cluster's account, {cluster.account}, for Pod Identity")]
        if not any(fnmatchcase(role_arn, pattern) for pattern in settings.allowed_workload_roles):
            return [(".roleArn", f"is not in the deployment's AllowedWorkloadRoles parameter; {ask} add it")]
    return []


def _changes(account: ServiceAccount, kept: KeptAccount | None) -> list[Change]:
    before, after = kept.spec.fields if kept else {}, account.fields
    names = sorted((before.keys() | after.keys()) - {"name", "namespace"})
    changed = (name for name in names if before.get(name) != after.get(name))
    found = [_change(account.key, name, before.get(name), after.get(name)) for name in changed]
    if kept and kept.status != "READY":
        found.append(_change(account.key, "status", kept.status, "READY"))
    return found


def _drift(context: Context, cluster: Cluster, accounts: list[KeptAccount]) -> dict[str, list[Change]]:
    stacks, api = context.aws(cluster).stacks, document_access.document_api(context, cluster)
    applier = Applier(api, MANAGER) if api else None

    def drift_of(kept: KeptAccount) -> list[Change]:
        nonlocal applier
        key, wanted = kept.spec.key, object_of(kept.spec, kept.role_arn)
        if ref := cluster.extra_stacks.get(part_of(key)):
            stack = stacks.describe(ref.name)
            if not stack or stack.status not in UPDATABLE:
                return [_change(key, "stack", stack.status if stack else None, "deployed")]
        try:
            if not (mine := applier):
                return []
            if not (live := mine.get(Address.of(wanted))):
                return [_change(key, "object", None, "created")]
            found = differences(live, mine.apply(wanted, dry_run=True))
        except (Refused, Unreachable):  # This says nothing about the object, and the other accounts would fail too.
            applier = None
            return []
        return [_change(key, f"object{path}", before, after) for path, before, after in found]

    # The first account is read alone, as that makes the clients that the rest share.
    drifts = [drift_of(accounts[0])]
    with ThreadPoolExecutor(_THREADS) as threads:
        drifts += threads.map(drift_of, accounts[1:])
    return {kept.spec.key: drift for kept, drift in zip(accounts, drifts, strict=True)}


def _warnings(
    context: Context, cluster: Cluster, plane: ControlPlane | None, due: list[ServiceAccount]
) -> list[Finding]:
    found, kept, types = [], cluster.applied.service_accounts, {account.type for account in due}
    for account in due:
        if (old := kept.get(account.key)) and (old.spec.type, old.spec.role_arn) != (account.type, account.role_arn):
            advice = f"Restart the pods of service account {account.key} afterwards"
            found.append(Finding(code="PodsNeedRestart", message=f"{advice}: running ones may lose their rights."))
    if not plane or not cluster.identity:
        return found
    if "irsa" in types and context.aws(cluster).eks.issuer_of(cluster.eks_name).audiences is None:
        found.append(Finding(code="CreatesOidcProvider", message="IAM gets an OIDC provider for the cluster."))
    with suppress(Unreachable):
        installs_agent = context.settings.manage_clusters
        if "pod-identity" in types and not installs_agent and not has_pod_identity_agent(context.kube(cluster).api):
            message = "Pods get no Pod Identity without the add-on eks-pod-identity-agent, or EKS Auto Mode."
            found.append(Finding(code="NoPodIdentityAgent", message=message))
    return found


def _left_out(cluster: Cluster, asked: list[ServiceAccount]) -> list[str]:
    return sorted(cluster.applied.service_accounts.keys() - {account.key for account in asked})


def _removals(cluster: Cluster, keys: list[str]) -> list[Change]:
    kept = cluster.applied.service_accounts
    return [_change(key, "", kept[key].role_arn or "without a role", None) for key in keys]


def _change(key: str, name: str, before: Any, after: Any) -> Change:
    return Change(field=f"serviceAccounts[{key}].{name}".rstrip("."), before=before, after=after, effect="in-place")


def _counted(keys: list[str]) -> str:
    return f"service account {keys[0]}" if len(keys) == 1 else f"{len(keys)} service accounts"
