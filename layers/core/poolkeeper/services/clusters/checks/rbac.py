"""Whether the cluster lets Poolkeeper in, with the rights that it needs and no more."""

from poolkeeper.aws.sessions import RoleRefused
from poolkeeper.domain.cluster.address import register_command, registered_at
from poolkeeper.domain.cluster.checks import Verdict, failed, passed, skipped, warning
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.names import KUBERNETES_GROUP, READERS_GROUP
from poolkeeper.kube.rbac import missing_rights
from poolkeeper.services.clusters.pod_patching import APPLY, APPLY_REQUIRED, UNSERVED, judge_pod_patching
from poolkeeper.services.context import Context


def check_rbac(context: Context, cluster: Cluster | None) -> Verdict:
    if not cluster or not cluster.identity:
        return skipped("registration makes the access role and installs its ClusterRole")
    role, again = cluster.identity.access_role_arn, register_command(cluster.name, registered_at(cluster))
    which = f"--region {cluster.region} --cluster-name {cluster.eks_name} --principal-arn {role}"
    entry = context.aws(cluster).eks.access_entry(cluster.eks_name, role)
    if not entry or KUBERNETES_GROUP not in entry.groups:
        command = (
            f"aws eks {'update' if entry else 'create'}-access-entry {which} --kubernetes-groups {KUBERNETES_GROUP}"
        )
        return failed(f"{role} has no access entry with group {KUBERNETES_GROUP}", f"Put it back: {command}")
    if entry.policy_arns and not cluster.operation_id:
        command = f"aws eks disassociate-access-policy {which} --policy-arn {entry.policy_arns[0]}"
        return failed(f"{role} holds {', '.join(entry.policy_arns)}, more than it needs", f"Take it away: {command}")
    try:
        missing = missing_rights(api := context.kube(cluster).api)
    except RoleRefused as error:
        return failed(str(error), f"Its trust policy must admit {context.access_principal(cluster)}; restore that")
    if missing:
        remedy = f"Run `{APPLY if cluster.successor_first else APPLY_REQUIRED}`, or have it installed by: {again}"
        return failed(f"group {KUBERNETES_GROUP} may not {', '.join(missing)}", remedy)
    if cluster.identity.reader_role_arn == role:
        return warning("the functions that only read share the role that evicts pods", f"Run: {again}")
    if missing := missing_rights(context.kube(cluster, as_reader=True).api, as_reader=True):
        return failed(f"group {READERS_GROUP} may not {', '.join(missing)}", f"Have its role installed by: {again}")
    if entry.policy_arns:
        return skipped("a registration has borrowed cluster admin, which hides the rights that will remain")
    patching = judge_pod_patching(api, cluster.successor_first)
    if patching.status == "passed":
        return passed(f"{role} signs in, and has every right that it needs; {patching.message}")
    if patching is UNSERVED:
        return patching
    return patching.model_copy(update={"remedy": f"{patching.remedy}, or have it mended by: {again}"})
