"""The steps of a registration: the cluster's stack, and narrow access to its Kubernetes API."""

from poolkeeper.aws.errors import AwsError, code_of
from poolkeeper.domain.cluster.checks import Verdict
from poolkeeper.domain.cluster.records import Identity, StackRef
from poolkeeper.domain.errors import OperationFailed, Unreachable
from poolkeeper.domain.names import KUBERNETES_GROUP
from poolkeeper.domain.operation.cluster import Registration
from poolkeeper.kube import pod_policy, rbac
from poolkeeper.kube.api import KubeApi
from poolkeeper.services.clusters.pod_patching import APPLY, APPLY_REQUIRED, UNENFORCED, UNSERVED, judge_pod_patching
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
            _note_shortfall(run, _install_rights(run, identity.access_role_arn))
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
    run.save()
    return DONE


def _install_rights(run: Run[Registration], role_arn: str) -> Verdict | None:
    """Answers with what falls short of the request without failing it."""
    operation, api = run.operation, run.context.kube(run.cluster).api
    # While admin is borrowed every right seems to be there, so everything is installed without asking.
    if not operation.borrowed_admin:
        if missing := _missing_rights(run):
            purpose = f"to grant ourselves: {', '.join(missing)}"
        elif (patching := judge_pod_patching(api, run.cluster.successor_first)).status == "passed":
            return None
        elif patching is UNSERVED:
            return patching
        else:
            purpose = f"because {patching.message}"
        operation.borrowed_admin = True
        run.note("AdminBorrowed", f"Borrowing cluster admin {purpose}")
        run.save()
    try:
        run.aws.eks.lend_admin(run.cluster.eks_name, role_arn)
    except AwsError as error:
        if code_of(error) != "AccessDeniedException":
            raise
        operation.borrowed_admin = run.cluster.owes_admin
        run.note("AdminRefused", "This deployment may not borrow cluster admin")
        run.save()
        return _do_without_admin(run, api)
    rbac.install(api)
    return _settle_pod_patching(run, api)


def _missing_rights(run: Run[Registration]) -> list[str]:
    kube, cluster = run.context.kube, run.cluster
    return rbac.missing_rights(kube(cluster).api) or rbac.missing_rights(kube(cluster, as_reader=True).api, True)


def _settle_pod_patching(run: Run[Registration], api: KubeApi) -> Verdict | None:
    wanted, clock = run.cluster.successor_first, run.context.clock
    if wanted and pod_policy.is_served(api):
        return None if rbac.grant_pod_patching(api, clock) else UNENFORCED
    if not rbac.revoke_pod_patching(api, clock):
        raise OperationFailed(
            f"A ClusterRoleBinding that is not Poolkeeper's lets group {KUBERNETES_GROUP} patch pods. "
            "Find it with `kubectl get clusterrolebindings -o wide`, take the group out of it, then register again."
        )
    return UNSERVED if wanted else None


def _do_without_admin(run: Run[Registration], api: KubeApi) -> Verdict | None:
    wanted, refusal = run.cluster.successor_first, "this deployment may not borrow cluster admin"
    # An admin policy that is still to be given back would hide what is missing.
    if run.cluster.owes_admin or _missing_rights(run):
        raise OperationFailed(
            f"The poolkeeper ClusterRole is missing or incomplete, and {refusal}. "
            f"Run: {APPLY if wanted else APPLY_REQUIRED}, then register again."
        )
    patching = judge_pod_patching(api, wanted)
    if patching.status == "failed":
        raise OperationFailed(f"The {patching.message}, and {refusal}. {patching.remedy}, then register again.")
    return None if patching.status == "passed" else patching


def _note_shortfall(run: Run[Registration], shortfall: Verdict | None) -> None:
    message = f"Registered, but {shortfall.message}. {shortfall.remedy}." if shortfall else None
    if message and message != run.operation.shortfall:
        run.note("Warning", message)
    run.operation.shortfall = message
