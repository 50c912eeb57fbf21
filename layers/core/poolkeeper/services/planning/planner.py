"""What drafting any pool's operation needs, looked up once per request."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from pydantic.alias_generators import to_camel

from poolkeeper.aws.files import Files
from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.errors import Complaints, Conflict, Finding, Unavailable, Unreachable, Violation, violations_of
from poolkeeper.domain.paging import all_pages
from poolkeeper.domain.parsing import Document, parse_what_is_valid
from poolkeeper.domain.pool.facts import Catalog, PodNetwork
from poolkeeper.domain.pool.files import Upload
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.pool.requests import ClusterDefaults, PoolFields, PoolRequest
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.defaults import with_defaults
from poolkeeper.domain.resolve.pool import resolve
from poolkeeper.domain.resolve.resolution import Resolution, ResolveContext
from poolkeeper.domain.syntax import check_name
from poolkeeper.domain.views import PoolView
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.cni import pod_network
from poolkeeper.services.context import Context
from poolkeeper.services.kinds.driver import shared_foundation
from poolkeeper.services.planning.forecast import Forecast
from poolkeeper.services.planning.outlook import Outlook
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.limits import check_limits

# A faulty field is left out of the checks that follow; what they then say of these fields would be noise.
_FOLLOWS_FROM = {"instanceTypes": "instanceType", "autoscaling": "size"}
# So that a pool can be read, edited and sent back.
_READ_ONLY = {to_camel(name) for name in set(PoolView.model_fields) - set(PoolRequest.model_fields)}


@dataclass
class ResolvedRequest:
    request: PoolRequest
    resolution: Resolution
    options: Options


@dataclass
class Planner:
    context: Context
    cluster: Cluster
    now: datetime
    deadline: float
    looks_ahead: bool = False  # A dry run plans for the state that running work will leave.
    _uploads: list[Upload] = field(default_factory=list)
    _guessed: Unreachable | None = None

    @cached_property
    def catalog(self) -> Catalog:
        return self.context.aws(self.cluster).catalog()

    @cached_property
    def kube(self) -> Callable[[], Kube]:
        return lambda: self.context.kube(self.cluster)

    @cached_property
    def outlook(self) -> Outlook:
        return Outlook(self.context, self.cluster)

    def pool(self, name: str) -> Pool | None:
        pool = None if check_name(name) else self.context.store.pool(self.cluster.name, name)
        return self.outlook.after_holder(pool) if pool and self.looks_ahead else pool

    def require_pool(self, name: str) -> Pool:
        """One that is being deleted is returned as it is, and so is refused as busy."""
        return self.pool(name) or self.context.require_pool(self.cluster.name, name)

    @cached_property
    def forecast(self) -> Forecast:
        return Forecast(self.context, self.cluster, self.catalog, self.kube, self.deadline)

    @cached_property
    def foundation(self) -> ClusterFoundation:
        cluster = self.cluster
        if not cluster.identity or cluster.status not in ("READY", "UPDATING"):
            why = f" ({cluster.status_message})" if cluster.status_message else ""
            message = f"Cluster {cluster.name} is {cluster.status}{why}. Wait for it, or register it again."
            raise Conflict("ClusterNotReady", message)
        plane = self.context.aws(cluster).eks.describe(cluster.eks_name)
        if not plane or plane.status not in ("ACTIVE", "UPDATING"):
            state = plane.status if plane else "gone"
            raise Conflict("ClusterNotReady", f"The EKS cluster {cluster.eks_name} in {cluster.region} is {state}.")
        return shared_foundation(self.context, cluster, plane, "self-managed")

    def read(self, body: Document, name: str, current: PoolSpec | None, adopted: bool = False) -> ResolvedRequest:
        writable = {key: value for key, value in body.items() if key not in _READ_ONLY}
        request, violations, faulty = parse_what_is_valid(PoolRequest, writable)
        defaults = self.cluster.defaults
        if adopted:  # the group says what its nodes are
            defaults = ClusterDefaults.model_construct(default_options=defaults.default_options)
        fields = request if current else with_defaults(request, defaults)
        resolution = self._resolve(name, fields, current, adopted)
        if resolution.spec:
            resolution.violations += check_limits(resolution.spec, self.foundation)
            resolution.complain_of(self._check_shared_role(resolution.spec, current))
        faulty |= {_FOLLOWS_FROM[name] for name in faulty if name in _FOLLOWS_FROM}
        resolution.violations = violations + [v for v in resolution.violations if v.field not in faulty]

        pool_options = fields.default_options or (current.default_options if current else None)
        options = Options().overridden(pool_options, request.options)
        # An alarm of the pool's that has gone since must not refuse a change that it would not bind.
        resolution.violations += self.check_alarms(Options().overridden(fields.default_options, request.options))[0]
        return ResolvedRequest(request, resolution, options)

    def prepare(self) -> None:
        """Once a request is known to be valid and no dry run, and before its operation can start."""
        if self._guessed:
            # The limit is pinned, and one that is too high leaves pods without addresses on nodes that look healthy.
            cause = (
                f"The pod limit depends on the VPC CNI's mode, and the Kubernetes API cannot be used: {self._guessed}"
            )
            raise Unavailable("ClusterUnreachable", cause)
        if self._uploads and self._files:  # in this order: a cluster that is yet to be made has no home
            self._files.put(self._uploads)

    def _check_shared_role(self, spec: PoolSpec, current: PoolSpec | None) -> Complaints:
        """EKS may unmap a role when the last managed group that has it goes, which locks out all its other nodes."""
        if not spec.node_role_arn or spec.node_role_arn == (current and current.node_role_arn):
            return
        for pool in all_pages(lambda after: self.context.store.pools(self.cluster.name, after, 100)):
            other = pool.spec
            if other.node_role_arn == spec.node_role_arn and other.traits.in_node_group != spec.traits.in_node_group:
                cause = "EKS may unmap a managed pool's role when that pool goes"
                yield "nodeRoleArn", f"is also that of the {other.kind} pool {other.name}, and {cause}; use another"

    def _resolve(self, name: str, fields: PoolFields, current: PoolSpec | None, adopted: bool) -> Resolution:
        cluster, settings, warnings = self.cluster, self.context.settings, []
        if len(self._uploads) + len(fields.files or []) > limits.FILES_PER_REQUEST:
            rule = f"one request takes {limits.FILES_PER_REQUEST} files over all its pools"
            return Resolution(violations=[Violation(field="files", message=f"{rule}; send fewer pools at once")])

        def network() -> PodNetwork | None:
            if not isinstance(self._pod_network, Unreachable):
                return self._pod_network
            message = f"Could not check the VPC CNI's mode, so maxPods assumes the default one: {self._pod_network}"
            warnings.append(Finding(code="NotPredicted", message=message))
            self._guessed = self._pod_network if cluster.identity and not adopted else None
            return None

        around = ResolveContext(
            cluster.region,
            self.foundation.control_plane,
            cluster.defaults,
            self.catalog,
            cluster=cluster.name,
            adopted=adopted,
            role_path=settings.role_path,
            allowed_roles=settings.allowed_node_roles,
            allowed_policies=settings.allowed_node_policies,
            files=self._files,
            pod_network=network,
            now=self.context.clock.timestamp(),
        )
        resolution = resolve(name, fields, current, around)
        resolution.warnings += warnings
        self._uploads += resolution.uploads
        return resolution

    @cached_property
    def _files(self) -> Files | None:
        return self.context.aws(self.cluster).files(self.foundation.files) if self.foundation.files else None

    @cached_property
    def _pod_network(self) -> PodNetwork | Unreachable | None:
        try:
            return pod_network(self.kube().api, self.deadline)
        except Unreachable as error:
            return error

    def check_alarms(self, options: Options) -> tuple[list[Violation], list[Finding]]:
        named = {"alarms": options.health.alarms, "gates": options.health.gates}
        states = self.context.aws(self.cluster).alarms.states(options.health.alarms + options.health.gates)
        unknown = violations_of(
            (f"options.health.{option}", f"CloudWatch has no alarm {name} in {self.cluster.region}")
            for option, names in named.items()
            for name in names
            if name not in states
        )
        firing = (name for name, state in sorted(states.items()) if state == "ALARM")
        return unknown, [Finding(code="AlarmFiring", message=f"Alarm {name} is firing already.") for name in firing]


def refuse_if_busy(pool: Pool) -> None:
    if pool.operation_id:
        message = f"Pool {pool.name} is held by operation {pool.operation_id}. Wait for it, or cancel it."
        raise Conflict("OperationInProgress", message)
