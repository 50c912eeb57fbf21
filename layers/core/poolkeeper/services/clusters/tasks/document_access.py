"""The rights with which a document's objects are applied. They are opt-in, and belong to a role of their own."""

from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Invalid, OperationFailed, Unreachable
from poolkeeper.kube.api import KubeApi
from poolkeeper.kube.applier import Refused
from poolkeeper.services.context import Context
from poolkeeper.services.execution.converge import deploy_extra_stack
from poolkeeper.services.execution.run import Outcome, TaskRun
from poolkeeper.stacks.workloads import DOCUMENT_GROUP, document_access_template, part_name

PART = "document-access"
_TURNED_OFF = "needs rights in Kubernetes; ask whoever deploys Poolkeeper to set its DocumentRights parameter"


def require_rights(context: Context, section: str) -> None:
    if context.settings.document_rights == "none":
        raise Invalid.of(section, _TURNED_OFF)


def document_api(context: Context, cluster: Cluster) -> KubeApi | None:
    """None until a first document has made the role."""
    role = cluster.applied.document_role_arn
    if not cluster.identity or not role or context.settings.document_rights == "none":
        return None
    identity = cluster.identity.model_copy(update={"access_role_arn": role})
    return context.kube(cluster.model_copy(update={"identity": identity})).api


def open_access(run: TaskRun) -> Outcome | KubeApi:
    context, cluster = run.context, run.cluster
    if not run.operation.has_document_access:
        name = part_name("documents", cluster.name, context.settings.deployment, cluster.eks_name)
        principal, rules = context.access_principal(cluster), context.settings.role_rules(cluster.account)
        template = document_access_template(cluster.name, run.control_plane, principal, rules)
        if isinstance(found := deploy_extra_stack(run, PART, name, template), Outcome):
            return found
        eks = context.aws(cluster).eks
        grant = eks.lend_admin if context.settings.document_rights == "cluster-admin" else eks.revoke_admin
        grant(cluster.eks_name, found["RoleArn"])
        cluster.applied.document_role_arn, run.operation.has_document_access = found["RoleArn"], True
        run.save(cluster)
    if not (api := document_api(context, cluster)):
        raise OperationFailed(f"The document {_TURNED_OFF}.")
    return api


def explained(subject: object, refusal: Refused) -> str:
    remedy = f" Grant that to the group {DOCUMENT_GROUP}." if refusal.cause == "no-right" else ""
    return f"Kubernetes refuses {subject}: {str(refusal).rstrip('.')}.{remedy}"


def failure(context: Context, subject: object, refusal: Refused) -> Exception:
    if refusal.cause == "passing":
        return Unreachable(explained(subject, refusal))
    if refusal.cause == "no-right" and context.settings.document_rights == "cluster-admin":
        return Unreachable("EKS has not applied the access policy yet")
    return OperationFailed(explained(subject, refusal))
