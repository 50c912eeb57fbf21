"""`cluster check`: every link between Poolkeeper and a cluster, registered or not. It only reads."""

from collections.abc import Callable
from typing import get_args

from poolkeeper.aws.errors import AWS_FAILURES, AwsError, is_denial
from poolkeeper.aws.sessions import RoleRefused
from poolkeeper.domain.cluster.address import ClusterAddress, register_command, registered_at
from poolkeeper.domain.cluster.checks import (
    Check,
    CheckReport,
    CheckRequest,
    Topic,
    Verdict,
    failed,
    passed,
    skipped,
    warning,
)
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Invalid, Transient, Violation
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.syntax import check_name
from poolkeeper.services.clusters import obstacles
from poolkeeper.services.clusters.checks.ebs_key import check_ebs_key
from poolkeeper.services.clusters.checks.events import check_events
from poolkeeper.services.clusters.checks.linked_roles import check_linked_roles
from poolkeeper.services.clusters.checks.permissions import check_permissions
from poolkeeper.services.clusters.checks.quotas import check_quotas
from poolkeeper.services.clusters.checks.rbac import check_rbac
from poolkeeper.services.clusters.checks.subnets import check_subnets
from poolkeeper.services.clusters.obstacles import Obstacle
from poolkeeper.services.context import Context


def check_cluster(shared: Context, name: str, body: Document) -> CheckReport:
    if complaint := check_name(name):
        raise Invalid.of("cluster", f"the name {complaint}")
    asked, known = parse(CheckRequest, body), shared.store.cluster(name)
    if not (region := asked.region or (known.region if known else None)):
        raise Invalid.of("region", f"is required, because no cluster {name} is registered")
    at = obstacles.address_of(shared.settings, name, region, body, known)
    if wrong := obstacles.in_address(shared, at):
        raise Invalid([Violation(field=obstacle.field, message=str(obstacle)) for obstacle in wrong])
    # A context of its own, so that a session from before a role was broken does not hide that.
    context = shared.with_new_sessions()
    context.acting_for("check")
    found = _Checks(context, name, at, known).run()
    checks = [Check(name=topic, **found[topic].model_dump()) for topic in get_args(Topic)]
    return CheckReport(ok=all(check.status != "failed" for check in checks), checks=checks)


class _Checks:
    def __init__(self, context: Context, name: str, at: ClusterAddress, known: Cluster | None) -> None:
        self._context, self._name, self._at, self._known = context, name, at, known
        self._aws = context.aws_in(at.region, at.role_arn)
        self._plane: ControlPlane | None = None
        self._found: dict[Topic, Verdict] = {}
        self._unmet: dict[Topic, Topic] = {}

    def run(self) -> dict[Topic, Verdict]:
        context, at = self._context, self._at
        # Our token goes only the registered way, never to a relay that this request names.
        registered = self._known if self._known and registered_at(self._known) == at else None
        self._try("role", self._role)
        self._try("permissions", lambda: check_permissions(context, at), "role")
        self._try("cluster", self._cluster, "role")
        self._try("authentication", self._authentication, "cluster")
        self._try("network", self._network, "cluster")
        self._try("registration", self._registration)
        self._try("rbac", lambda: check_rbac(context, registered), "authentication", "network")
        self._try("events", lambda: check_events(context, at, registered), "role")
        self._try("ebs-key", lambda: check_ebs_key(context, at), "role")
        self._try("linked-roles", lambda: check_linked_roles(context, at), "role")
        self._try("quotas", lambda: check_quotas(context, at), "role")
        self._try("subnets", self._subnets, "cluster")
        return self._found

    def _try(self, topic: Topic, check: Callable[[], Verdict], *needs: Topic) -> None:
        if cause := next((self._unmet[need] for need in needs if need in self._unmet), None):
            self._found[topic], self._unmet[topic] = skipped(f"the {cause} check must pass first"), cause
            return
        try:
            verdict = check()
        except (*AWS_FAILURES, Transient) as error:
            denied = isinstance(error, AwsError) and is_denial(error)
            remedy = "Allow that call: in the role, its permissions boundary and the organisation's policies"
            verdict = failed(f"it could not be checked: {error}", remedy if denied else "Check again")
        self._found[topic] = verdict
        if verdict.status == "failed":
            self._unmet[topic] = topic

    def _role(self) -> Verdict:
        if not self._at.role_arn:
            return skipped("there is no roleArn, so the functions act as themselves")
        try:
            self._aws.clients.get("sts")
        except RoleRefused as error:
            return _verdict(obstacles.refused_role(self._context.settings, self._at, error), "")
        return passed(f"{self._at.role_arn} can be assumed")

    def _cluster(self) -> Verdict:
        self._plane = plane = self._aws.eks.describe(self._at.eks_name)
        return _verdict(obstacles.in_cluster(self._at, plane), f"{plane.arn} is {plane.status}" if plane else "")

    def _authentication(self) -> Verdict:
        assert self._plane
        fine = f"mode {self._plane.authentication_mode} takes access entries"
        return _verdict(obstacles.in_authentication(self._at, self._plane), fine)

    def _network(self) -> Verdict:
        assert self._plane
        way = f"through {self._at.relay_arn}" if self._at.relay_arn else "directly"
        return _verdict(
            obstacles.in_network(self._context, self._at, self._plane), f"{self._plane.endpoint} answers {way}"
        )

    def _subnets(self) -> Verdict:
        assert self._plane
        return check_subnets(self._context, self._at, self._plane)

    def _registration(self) -> Verdict:
        at, known, command = self._at, self._known, register_command(self._name, self._at)
        if not known:
            return warning("the cluster is not registered", f"When no check fails: {command}")
        if (known.eks_name, known.region, known.account) != (at.eks_name, at.region, at.account):
            where = f"{known.eks_name} in {known.region} of account {known.account}"
            return failed(f"the name {self._name} stands for {where}", "Forget it, or use another name")
        if known.operation_id:
            watch = f"poolkeeper operation watch {known.name} {known.operation_id}"
            return warning("it is being registered", f"Check again after: {watch}")
        if known.status != "READY":
            return failed(f"it is {known.status}: {known.status_message}", f"When no other check fails: {command}")
        if registered_at(known) != at:
            return warning("it is registered with another role or relay", f"To change to these: {command}")
        return passed("it is READY")


def _verdict(obstacle: Obstacle | None, otherwise: str) -> Verdict:
    return failed(obstacle.cause, obstacle.remedy) if obstacle else passed(otherwise)
