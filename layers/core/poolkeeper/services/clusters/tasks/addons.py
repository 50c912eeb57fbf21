"""Installing and updating EKS add-ons with the roles that they need, and waiting until they are healthy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from poolkeeper.aws.eks import AddonSettings, Upgrades
from poolkeeper.aws.errors import AwsError, message_of, refusals_failing
from poolkeeper.domain.cluster.addons import Addon, AddonInput, role_part, role_parts, spelt_out
from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.operation.cluster import AddonsState
from poolkeeper.domain.operation.operation import Abort
from poolkeeper.domain.parsing import Document
from poolkeeper.kube.lifecycle import kubelet_versions
from poolkeeper.services.execution.converge import deploy_extra_stack, remove_extra_stack
from poolkeeper.services.execution.run import Outcome, TaskRun, has_waited, look_again
from poolkeeper.stacks.workloads import addon_role_template, part_name

# No node is Ready without these. Any other cannot become ACTIVE before there are nodes.
_BEFORE_NODES = ("vpc-cni", "kube-proxy")
# A conflict with what was installed by hand fails an add-on within seconds.
_LOOKS_FOR_CONFLICTS = 3
# EKS reads an add-on's health only every few minutes.
_LOOKS_FOR_HEALTH = 90
_LOOKS_FOR_ROLES = 12
_UNKNOWN_ROLE = re.compile("role.* does not exist|trust policy|iam:GetRole", re.IGNORECASE)


def work_addons(run: TaskRun, payload: Document) -> Outcome | None:
    """Moves one add-on at a time, so that the network and DNS never change at once. None is ever removed."""
    cluster = run.cluster
    eks = run.aws.upgrades(cluster.eks_name)
    if "check" in payload:
        return _await_health(run, eks, payload["check"])
    goals, moved = dict(payload["moves"]), run.operation.state_as(AddonsState).moved
    for name, version in payload["moves"]:
        if (key := name if version == goals[name] else f"{name} {version}") in moved:
            continue
        asked = AddonInput.model_validate(payload.get("settings", {}).get(name, {}) if key == name else {})
        if isinstance(settings := _with_roles(run, name, asked), Outcome):
            return settings
        must_update = settings != AddonSettings() and name not in payload["new"]
        if not _move(run, eks, name, version, settings, key, must_update):
            return look_again(run, f"EKS is bringing add-on {name} to {version}")
        if outcome := _remove_unused_roles(run, name, asked):
            return outcome
        moved.append(key)
    named = payload["named"].items()
    cluster.applied.addons = {name: AddonInput.model_validate(spelt_out(one)).shortest() for name, one in named}
    if payload["settles"]:
        cluster.applied.addons_owed = None
    run.save(cluster)
    return None


def _with_roles(run: TaskRun, name: str, asked: AddonInput) -> AddonSettings | Outcome:
    cluster, deployment, roles = run.cluster, run.context.settings, {}
    for identity in asked.pod_identity or []:
        account, role_arn = identity.service_account, identity.role_arn
        if not role_arn:
            rules = deployment.workload_rules(cluster.account)
            template = addon_role_template(cluster.name, cluster.eks_name, name, identity, rules)
            stack = part_name("workload", f"{cluster.name}/{name}", account, deployment.deployment, cluster.eks_name)
            if isinstance(made := deploy_extra_stack(run, role_part(name, account), stack, template), Outcome):
                return made
            role_arn = made["RoleArn"]
        roles[account] = role_arn
    return AddonSettings(asked.role_arn, None if asked.pod_identity is None else roles, asked.configuration)


def _remove_unused_roles(run: TaskRun, name: str, asked: AddonInput) -> Outcome | None:
    if asked.pod_identity is None:
        return None
    used = {role_part(name, one.service_account) for one in asked.pod_identity if not one.role_arn}
    unused = (
        key for key in role_parts(run.cluster.extra_stacks) if key.startswith(role_part(name)) and key not in used
    )
    return next(filter(None, (remove_extra_stack(run, key) for key in unused)), None)


def _move(
    run: TaskRun, eks: Upgrades, name: str, version: str, settings: AddonSettings, key: str, must_update: bool
) -> bool:
    """Returns whether the add-on is at that version, with those settings."""
    updates, token, addon = run.operation.state_as(AddonsState).update_ids, run.operation.id, eks.addon(name)
    if updates.get(key):
        status, errors = eks.progress(updates[key], name)
        if status in ("Failed", "Cancelled"):
            raise OperationFailed(f"Add-on {name} could not move to {version}: {errors or status}.")
        return status == "Successful"
    if addon and addon.status == "CREATE_FAILED":
        remedy = f"Mend that, delete the add-on with `aws eks delete-addon --preserve --addon-name {name}`"
        raise OperationFailed(f"Add-on {name} could not be installed: {addon.issues}. {remedy}, and apply again.")
    if addon and addon.version == version and addon.status in ("ACTIVE", "DEGRADED", "CREATING") and not must_update:
        if addon.status != "CREATING":
            return True
        return name not in _BEFORE_NODES and has_waited(run, f"add-on {name}", _LOOKS_FOR_CONFLICTS)
    if addon and addon.status in ("CREATING", "UPDATING", "DELETING"):
        return False
    run.recheck()
    with refusals_failing(f"bring add-on {name} to {version}"), _awaiting_new_roles(run, name):
        if addon:
            updates[key] = eks.update_addon(name, version, _keeping_role(settings, addon), token)
        else:
            eks.create_addon(name, version, settings, token)
    return False


@contextmanager
def _awaiting_new_roles(run: TaskRun, name: str) -> Iterator[None]:
    """EKS refuses a role that IAM has not spread yet, so such a refusal counts only once it has lasted."""
    try:
        yield
    except AwsError as error:
        if not _UNKNOWN_ROLE.search(message_of(error)) or has_waited(run, f"the roles of {name}", _LOOKS_FOR_ROLES):
            raise


def _keeping_role(settings: AddonSettings, addon: Addon) -> AddonSettings:
    return settings if settings.role_arn or settings.pod_identities else replace(settings, role_arn=addon.role_arn)


def _await_health(run: TaskRun, eks: Upgrades, names: list[str]) -> Outcome | None:
    ailing = {name: addon for name in names if (addon := eks.addon(name)) and addon.status != "ACTIVE"}
    if not ailing:
        return None
    if not kubelet_versions(run.context.kube(run.cluster).api, None):
        run.note("AddonsAwaitNodes", f"Add-ons {', '.join(ailing)} cannot start until the cluster has nodes")
        return None
    # Other tasks finish after a cancel, so as to leave nothing half done. This one only looks.
    if abort := run.context.require_operation(run.cluster.name, run.operation.parent or "").abort:
        run.operation.abort = Abort(status="CANCELLED", message=abort.message)
        return None
    failed = any(addon.status.endswith("FAILED") for addon in ailing.values())
    if not failed and not has_waited(run, "the add-ons' health", _LOOKS_FOR_HEALTH):
        return look_again(run, f"Waiting for add-ons {', '.join(ailing)} to be healthy")
    told = " ".join(
        f"Add-on {name} is {addon.status}: {addon.issues or 'EKS gives no cause'}." for name, addon in ailing.items()
    )
    raise OperationFailed(
        f"{told} Its pods need nodes whose taints they tolerate, and rights if they call AWS (`rights: recommended`). "
        "Pods that started before their service account had a role must be restarted."
    )
