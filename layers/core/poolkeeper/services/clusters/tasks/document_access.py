"""The rights with which a document's objects are applied. They are opt-in, and belong to a role of their own."""

from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Invalid, OperationFailed, Unreachable
from poolkeeper.kube.api import KubeApi
from poolkeeper.kube.applier import Refused
from poolkeeper.services.clusters.tasks.extra_stacks import deploy_part, remove_part
from poolkeeper.services.context import Context
from poolkeeper.services.execution.run import Outcome, Run
from poolkeeper.stacks.workloads import DOCUMENT_GROUP, document_access_template, part_name

PART = "document-access"
_ROLE = "documentRoleArn"
_TURNED_OFF = "needs rights in Kubernetes; ask whoever deploys Poolkeeper to set its DocumentRights parameter"


def require_rights(context: Context, section: str) -> None:
    if context.settings.document_rights == "none":
        raise Invalid.of(section, _TURNED_OFF)


def document_api(context: Context, cluster: Cluster) -> KubeApi | None:
    """None until a first document has made the role."""
    if not cluster.identity or _ROLE not in cluster.ledger or context.settings.document_rights == "none":
        return None
    identity = cluster.identity.model_copy(update={"access_role_arn": cluster.ledger[_ROLE]})
    return context.kube(cluster.model_copy(update={"identity": identity})).api


def open_access(run: Run) -> Outcome | KubeApi:
    context, cluster, memo = run.context, run.cluster, run.operation.memo
    if not memo.get("accessOpen"):
        name = part_name("documents", cluster.name, context.settings.deployment, cluster.eks_name)
        principal, rules = context.access_principal(cluster), context.settings.role_rules(cluster.account)
        found = deploy_part(
            run, PART, name, document_access_template(cluster.name, run.control_plane, principal, rules)
        )
        if isinstance(found, Outcome):
            return found
        eks = context.aws(cluster).eks
        grant = eks.lend_admin if context.settings.document_rights == "cluster-admin" else eks.revoke_admin
        grant(cluster.eks_name, found["RoleArn"])
        cluster.ledger[_ROLE], memo["accessOpen"] = found["RoleArn"], True
        run.save(cluster)
    if not (api := document_api(context, cluster)):
        raise OperationFailed(f"The document {_TURNED_OFF}.")
    return api


def close_access(run: Run) -> Outcome | None:
    if run.cluster.ledger.pop(_ROLE, None):
        run.save(run.cluster)
    return remove_part(run, PART)


def explained(subject: object, refusal: Refused) -> str:
    remedy = f" Grant that to the group {DOCUMENT_GROUP}." if refusal.cause == "no-right" else ""
    return f"Kubernetes refuses {subject}: {str(refusal).rstrip('.')}.{remedy}"


def failure(context: Context, subject: object, refusal: Refused) -> Exception:
    if refusal.cause == "passing":
        return Unreachable(explained(subject, refusal))
    if refusal.cause == "no-right" and context.settings.document_rights == "cluster-admin":
        return Unreachable("EKS has not applied the access policy yet")
    return OperationFailed(explained(subject, refusal))
