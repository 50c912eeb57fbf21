"""Setting up and removing service accounts: for each a stack with its role, and its Kubernetes object."""

from collections.abc import Callable
from functools import partial
from typing import Any

from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.manifests import Address
from poolkeeper.domain.service_accounts import KeptAccount, ServiceAccount, object_of
from poolkeeper.kube.applier import Applier, Refused
from poolkeeper.services.chores import manifest_plans
from poolkeeper.services.chores.document_access import close_access, document_api, failure, open_access
from poolkeeper.services.chores.parts import deploy_part, remove_part
from poolkeeper.services.chores.service_account_plans import MANAGER
from poolkeeper.services.context import ClusterGone
from poolkeeper.services.service_accounts import LEDGER, OIDC_PART, accounts_of, part_of
from poolkeeper.services.steps.run import Outcome, Run
from poolkeeper.stacks.workloads import AUDIENCE, oidc_template, part_name, service_account_template

_AT_ONCE = 4


def work_service_accounts(run: Run, payload: dict[str, Any]) -> Outcome | None:
    if payload.get("last"):
        return _decommission(run, payload["remove"])
    if isinstance(api := open_access(run), Outcome):
        return api
    applier = Applier(api, MANAGER)
    if "remove" in payload:
        return _each(run, {key: partial(_remove, run, applier, key) for key in payload["remove"]})
    accounts = [ServiceAccount.model_validate(account) for account in payload["apply"]]
    if any(account.type == "irsa" for account in accounts) and (outcome := _provide_oidc(run)):
        return outcome
    return _each(run, {account.key: partial(_set_up, run, applier, account) for account in accounts})


def work_oidc_provider(run: Run, payload: dict[str, Any]) -> Outcome | None:
    return remove_part(run, OIDC_PART)


def _decommission(run: Run, keys: list[str]) -> Outcome | None:
    try:
        api = document_api(run.context, run.cluster)
    except ClusterGone:
        api = None
    applier = Applier(api, MANAGER) if api else None
    if outcome := _each(run, {key: partial(_remove, run, applier, key) for key in keys}):
        return outcome
    if run.cluster.ledger.pop(manifest_plans.LEDGER, None):
        run.save(run.cluster)
    return close_access(run)


def _each(run: Run, steps: dict[str, Callable[[], Outcome | None]]) -> Outcome | None:
    """A few at a time. One's failure does not hold up the others."""
    ended: dict[str, str] = run.operation.memo.setdefault("accounts", {})
    waits = []
    for key in [key for key in steps if key not in ended][:_AT_ONCE]:
        try:
            if outcome := steps[key]():
                waits.append(outcome)
            else:
                ended[key] = ""
        except (OperationFailed, Refused) as error:
            cause = failure(run.context, f"service account {key}", error) if isinstance(error, Refused) else error
            if not isinstance(cause, OperationFailed):
                raise cause from None
            ended[key] = str(cause)[:500]
            if kept := accounts_of(run.cluster).get(key):
                _keep(run, kept.model_copy(update={"status": "ERROR", "status_message": ended[key]}))
    if len(ended) < len(steps):
        # Only a stack that is busy sends an event.
        return min(waits, key=lambda wait: wait.next != "working", default=Outcome(next="working"))
    if failed := [f"{key}: {cause}" for key, cause in ended.items() if cause]:
        run.save()
        raise OperationFailed(f"{len(failed)} of {len(steps)} service accounts failed. {' '.join(failed[:3])}")
    return None


def _provide_oidc(run: Run) -> Outcome | None:
    """A provider that is there already is used, and never changed."""
    cluster, memo = run.cluster, run.operation.memo
    if "provider" in memo:
        return None
    issuer = run.aws.eks.issuer_of(cluster.eks_name)
    if issuer.audiences is None or OIDC_PART in cluster.parts:
        name = part_name("oidc", cluster.name, run.context.settings.deployment, cluster.eks_name)
        if isinstance(outcome := deploy_part(run, OIDC_PART, name, oidc_template(cluster.name, issuer.url)), Outcome):
            return outcome
    elif AUDIENCE not in issuer.audiences:
        raise OperationFailed(
            f"The cluster's OIDC provider does not take {AUDIENCE}. "
            "Run: aws iam add-client-id-to-open-id-connect-provider "
            f"--open-id-connect-provider-arn {issuer.provider_arn} --client-id {AUDIENCE}"
        )
    memo["provider"] = issuer.provider_arn
    return None


def _set_up(run: Run, applier: Applier, account: ServiceAccount) -> Outcome | None:
    cluster, settings, key = run.cluster, run.context.settings, account.key
    address = Address.of(object_of(account, None))
    kept = accounts_of(cluster).get(key) or KeptAccount(spec=account)
    if key not in (begun := run.operation.memo.setdefault("begun", [])):
        # Who made the object is stored before it is made, as afterwards nothing tells.
        made = kept.made_object or not applier.get(address)
        begun.append(key)
        kept = _keep(run, KeptAccount(spec=account, role_arn=kept.role_arn, uid=kept.uid, made_object=made))
    provider, role_arn = run.operation.memo.get("provider"), account.role_arn
    rules = settings.workload_rules(cluster.account)
    if template := service_account_template(cluster.name, cluster.eks_name, account, provider, rules):
        name = part_name("workload", f"{cluster.name}/{key}", settings.deployment, cluster.eks_name)
        if isinstance(found := deploy_part(run, part_of(key), name, template), Outcome):
            return found
        role_arn = found["RoleArn"]
    run.recheck()
    applier.make_namespace(account.namespace)
    uid = applier.apply(object_of(account, role_arn))["metadata"]["uid"]
    if not template and (outcome := remove_part(run, part_of(key))):
        return outcome
    run.note("ServiceAccountReady", f"Service account {key} has role {role_arn}")
    _keep(run, kept.model_copy(update={"status": "READY", "role_arn": role_arn, "uid": uid}))
    return None


def _remove(run: Run, applier: Applier | None, key: str) -> Outcome | None:
    if not (kept := accounts_of(run.cluster).get(key)):
        return None
    bare = object_of(ServiceAccount(name=kept.spec.name, namespace=kept.spec.namespace), None)
    if applier and (live := applier.get(Address.of(bare))) and applier.has_applied(live, kept.uid):
        run.recheck()
        if kept.made_object:
            applier.delete(Address.of(bare), live)
        else:
            applier.apply(bare)  # which takes away only what we had set
    if outcome := remove_part(run, part_of(key)):
        return outcome
    del run.cluster.ledger[LEDGER][key]
    run.note("ServiceAccountRemoved", f"Service account {key} is removed")
    run.save(run.cluster)
    return None


def _keep(run: Run, kept: KeptAccount) -> KeptAccount:
    run.cluster.ledger.setdefault(LEDGER, {})[kept.spec.key] = kept.wire()
    run.save(run.cluster)
    return kept
