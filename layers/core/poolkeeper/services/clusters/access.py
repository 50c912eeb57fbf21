"""Getting narrow access to a cluster's Kubernetes API."""

from poolkeeper.aws.errors import AwsError, code_of
from poolkeeper.domain.errors import OperationFailed, Unreachable
from poolkeeper.kube import rbac
from poolkeeper.services.execution.run import Outcome, Run

# New roles, access entries and policies each take a while to reach the API server.
_POLLS_OF_PATIENCE = 36


def secure_access(run: Run) -> Outcome:
    operation, journal, poll = run.operation, run.operation.journal, run.context.settings.node_poll_seconds
    if operation.given_up > 1 or not (identity := run.cluster.identity):
        return Outcome(next="done")
    eks = run.aws.eks
    journal.borrowed_admin |= run.cluster.owes_admin
    try:
        if not operation.ending:
            _install_role(run, identity.access_role_arn)
    except Unreachable as error:
        journal.unreachable_since = journal.unreachable_since or run.now
        if run.now > journal.unreachable_since + poll * _POLLS_OF_PATIENCE:
            remedy = "The endpoint's allowed addresses must include Lambda's, and its access entries must stay."
            raise OperationFailed(f"The Kubernetes API cannot be used: {error}. {remedy}") from error
        operation.status_message = f"Waiting for the Kubernetes API: {error}"
        run.save()
        return Outcome(next="working", seconds=poll)
    if journal.borrowed_admin:
        eks.revoke_admin(run.cluster.eks_name, identity.access_role_arn)
        journal.borrowed_admin = run.cluster.owes_admin = False
        run.note("AdminReturned", "Gave cluster admin back")
        run.save(run.cluster)
    return Outcome(next="done")


def _install_role(run: Run, role_arn: str) -> None:
    journal, api = run.operation.journal, run.context.kube(run.cluster).api
    # While admin is borrowed every right seems to be there, so the role is installed without asking.
    if not journal.borrowed_admin:
        if not (missing := rbac.missing_rights(api)):
            return
        journal.borrowed_admin = True
        run.note("AdminBorrowed", f"Borrowing cluster admin to grant ourselves: {', '.join(missing)}")
        run.save()
    try:
        run.aws.eks.lend_admin(run.cluster.eks_name, role_arn)
    except AwsError as error:
        if code_of(error) != "AccessDeniedException":
            raise
        journal.borrowed_admin = run.cluster.owes_admin
        run.save()
        raise OperationFailed(
            "The poolkeeper ClusterRole is missing or incomplete, and this deployment may not borrow cluster admin. "
            "Run: kubectl apply -f templates/cluster-role.yaml, then register again."
        ) from error
    rbac.install(api)
