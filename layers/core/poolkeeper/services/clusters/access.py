"""The steps of a registration: the cluster's stack, and narrow access to its Kubernetes API."""

from poolkeeper.aws.errors import AwsError, code_of
from poolkeeper.domain.cluster.records import Identity, StackRef
from poolkeeper.domain.errors import OperationFailed, Unreachable
from poolkeeper.domain.operation.cluster import Registration
from poolkeeper.kube import rbac
from poolkeeper.services.execution.converge import NEVER_LIVED, StackWork
from poolkeeper.services.execution.run import DONE, Outcome, Run
from poolkeeper.stacks.cluster import cluster_template

# New roles, access entries and policies each take a while to reach the API server.
_POLLS_OF_PATIENCE = 36


def deploy_cluster(run: Run[Registration]) -> Outcome | None:
    if run.operation.abort:
        return None
    cluster = run.cluster
    rules = run.context.settings.role_rules(cluster.account)
    template = cluster_template(
        cluster.name, run.control_plane, run.context.access_principal(cluster), rules, cluster.encrypted_files
    )
    # It is looked up by name, because an earlier registration's dead stack makes way for a new one.
    ref = StackRef(name=cluster.stack.name)
    work = StackWork(run, ref, "cluster")
    if work.stack and work.stack.status in NEVER_LIVED and not work.was_made_with(template):
        return work.remove()
    if work.stack and work.stack.status == "DELETE_FAILED" and not cluster.identity:
        return work.remove()  # no node has ever had its roles
    if outcome := work.converge(template):
        return outcome
    assert work.stack
    cluster.stack, cluster.stack_status = ref, work.stack.status
    cluster.identity = Identity.from_outputs(work.stack.outputs)
    run.save(cluster, also=(run.context.store.own_stack(cluster, ref.name, None),))
    return None


def secure_access(run: Run[Registration]) -> Outcome:
    operation, poll = run.operation, run.context.settings.node_poll_seconds
    if operation.touches_nothing or not (identity := run.cluster.identity):
        return DONE
    eks = run.aws.eks
    operation.borrowed_admin |= run.cluster.owes_admin
    try:
        if not operation.abort:
            _install_role(run, identity.access_role_arn)
    except Unreachable as error:
        operation.unreachable_since = operation.unreachable_since or run.now
        if run.now > operation.unreachable_since + poll * _POLLS_OF_PATIENCE:
            remedy = "The endpoint's allowed addresses must include Lambda's, and its access entries must stay."
            raise OperationFailed(f"The Kubernetes API cannot be used: {error}. {remedy}") from error
        operation.status_message = f"Waiting for the Kubernetes API: {error}"
        run.save()
        return run.poll(poll)
    if operation.borrowed_admin:
        eks.revoke_admin(run.cluster.eks_name, identity.access_role_arn)
        operation.borrowed_admin = run.cluster.owes_admin = False
        run.note("AdminReturned", "Gave cluster admin back")
        run.save(run.cluster)
    return DONE


def _install_role(run: Run[Registration], role_arn: str) -> None:
    operation, api = run.operation, run.context.kube(run.cluster).api
    # While admin is borrowed every right seems to be there, so the role is installed without asking.
    if not operation.borrowed_admin:
        if not (missing := rbac.missing_rights(api)):
            return
        operation.borrowed_admin = True
        run.note("AdminBorrowed", f"Borrowing cluster admin to grant ourselves: {', '.join(missing)}")
        run.save()
    try:
        run.aws.eks.lend_admin(run.cluster.eks_name, role_arn)
    except AwsError as error:
        if code_of(error) != "AccessDeniedException":
            raise
        operation.borrowed_admin = run.cluster.owes_admin
        run.save()
        raise OperationFailed(
            "The poolkeeper ClusterRole is missing or incomplete, and this deployment may not borrow cluster admin. "
            "Run: kubectl apply -f templates/cluster-role.yaml, then register again."
        ) from error
    rbac.install(api)
