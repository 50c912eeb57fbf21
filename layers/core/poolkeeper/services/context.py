"""Everything through which a use case reaches the outside: AWS, Kubernetes, the table and the clock."""

import re
from dataclasses import dataclass, field
from functools import cached_property, partial

import boto3

from poolkeeper.aws.account import Account
from poolkeeper.aws.bus import Bus, NotificationTopic
from poolkeeper.aws.clients import Clients
from poolkeeper.aws.relay import Relay
from poolkeeper.aws.scheduler import Scheduler
from poolkeeper.aws.sessions import Sessions, eks_token
from poolkeeper.aws.workflows import Workflows
from poolkeeper.domain.clock import Clock
from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.errors import NotFound, Unreachable
from poolkeeper.domain.fleet.campaign import Campaign
from poolkeeper.domain.ids import OPERATION_ID
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.syntax import check_name
from poolkeeper.kube.api import Direct, KubeApi, Transport
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.karpenter import KarpenterApi
from poolkeeper.services.settings import Settings
from poolkeeper.store.campaigns import read_campaign
from poolkeeper.store.store import Store
from poolkeeper.store.table import Table

# An endpoint or its certificate authority can change, though rarely.
_KUBE_SECONDS = 300


class ClusterGone(Unreachable):
    """EKS says that the cluster does not exist."""


@dataclass
class Context:
    settings: Settings
    session: boto3.Session
    clock: Clock = field(default_factory=Clock)
    _session_name: str = "poolkeeper"
    _answer_by: float | None = None
    _targets: dict[str, Sessions] = field(default_factory=dict)
    _kubes: dict[tuple[str | None, ...], tuple[float, Kube]] = field(default_factory=dict)

    def aws(self, cluster: Cluster) -> Account:
        return self.aws_in(cluster.region, cluster.role_arn)

    def aws_in(self, region: str, role_arn: str | None = None) -> Account:
        """Without a role, the account is our own."""
        keys = None
        if role_arn:
            # The role is assumed through our own region's STS, because our account may not have enabled the other.
            terms = self.settings.external_id, self.settings.account_access
            keys = self._targets.setdefault(role_arn, Sessions(self._own, role_arn, self._name, *terms)).keys
        return Account(Clients(self.session, region, keys), self.stack_role(role_arn))

    @property
    def _own(self) -> Clients:
        return Clients(self.session, self.settings.aws_region)

    def eks_regions(self) -> list[str]:
        return self.session.get_available_regions("eks", self.settings.partition)

    def with_new_sessions(self) -> "Context":
        return Context(self.settings, self.session, self.clock, _answer_by=self._answer_by)

    def access_principal(self, cluster: Cluster) -> str:
        """An ARN pattern for the roles that may sign in to Kubernetes as the cluster's access role."""
        return cluster.role_arn or self.settings.function_roles

    def stack_role(self, role_arn: str | None) -> str:
        """What CloudFormation acts as. The target-account template names it after its role."""
        return f"{role_arn}-stacks" if role_arn else self.settings.stack_role_arn

    def launch_role(self, role_arn: str | None) -> str:
        """The role in whose name EC2 launches the nodes that an operation asks for."""
        return role_arn or self.settings.launch_role_arn

    def acting_for(self, name: str) -> None:
        """Names the sessions that follow, so that CloudTrail and Kubernetes' audit log show what each call was for."""
        self._session_name = re.sub(r"[^\w+=,.@-]", "-", f"poolkeeper-{name}", flags=re.ASCII)[:64]

    def answer_within(self, seconds: float) -> None:
        """After this long, calls to Kubernetes are given up, so that the caller still gets an answer."""
        self._answer_by = self.clock.now() + seconds

    def _name(self) -> str:
        return self._session_name

    @cached_property
    def store(self) -> Store:
        table = Table(self._own.get("dynamodb"), self.settings.table_name, self.clock)
        return Store(table, self.settings.retention_days)

    @property
    def workflows(self) -> Workflows:
        return Workflows(self._own)

    @property
    def bus(self) -> Bus:
        return Bus(self._own, self.settings.event_bus_name)

    @property
    def topic(self) -> NotificationTopic:
        return NotificationTopic(self._own, self.settings.notification_topic_arn)

    @property
    def scheduler(self) -> Scheduler:
        settings = self.settings
        target = settings.schedule_function_arn, settings.schedule_role_arn, settings.schedule_queue_arn
        return Scheduler(self._own, settings.deployment, *target)

    def kube(self, cluster: Cluster, as_reader: bool = False) -> Kube:
        if not cluster.identity:
            raise Unreachable(f"cluster {cluster.name} has no access role yet")
        reads = as_reader or self.settings.account_access == "read"
        role = cluster.identity.reader_role_arn if reads else cluster.identity.access_role_arn
        way = role, cluster.role_arn, cluster.relay_function_arn
        if way not in self._kubes or self.clock.now() > self._kubes[way][0]:
            account = self.aws(cluster)
            if not (plane := account.eks.describe(cluster.eks_name)):
                raise ClusterGone(f"EKS has no cluster {cluster.eks_name} in {cluster.region}")
            sessions = Sessions(account.clients, role, self._name)
            tokens = partial(eks_token, Clients(self.session, cluster.region), cluster.eks_name, sessions)
            kube = Kube(
                KubeApi(
                    _transport(account, plane, cluster.relay_function_arn), tokens, self.clock, lambda: self._answer_by
                )
            )
            self._kubes[way] = self.clock.now() + _KUBE_SECONDS, kube
        return self._kubes[way][1]

    def karpenter(self, cluster: Cluster) -> KarpenterApi:
        return KarpenterApi(self.kube(cluster).api)

    def knock(self, account: Account, plane: ControlPlane, relay_arn: str | None) -> None:
        """Raises Unreachable unless the API server answers. It needs no token, because a refusal is an answer too."""
        KubeApi(_transport(account, plane, relay_arn), lambda: "").call("GET", "/version", expect=[401, 403])

    def require_cluster(self, name: str) -> Cluster:
        if check_name(name) or not (cluster := self.store.cluster(name)):
            raise no_cluster(name)
        return cluster

    def require_pool(self, cluster: str, name: str) -> Pool:
        if check_name(name) or not (pool := self.store.pool(cluster, name)):
            raise NotFound("NodePoolNotFound", f"Cluster {cluster} has no pool {name[:100]}.")
        return pool

    def require_operation(self, cluster: str, operation_id: str) -> Operation:
        well_formed = not check_name(cluster) and OPERATION_ID.fullmatch(operation_id)
        if not well_formed or not (operation := self.store.operation(cluster, operation_id)):
            raise NotFound("OperationNotFound", f"Cluster {cluster[:100]} has no operation {operation_id[:100]}.")
        return operation

    def require_campaign(self, campaign_id: str) -> Campaign:
        if not OPERATION_ID.fullmatch(campaign_id) or not (campaign := read_campaign(self.store.table, campaign_id)):
            raise NotFound("CampaignNotFound", f"There is no campaign {campaign_id[:100]}.")
        return campaign


def no_cluster(name: str) -> NotFound:
    return NotFound("ClusterNotFound", f"No cluster {name[:100]} is registered.")


def _transport(account: Account, plane: ControlPlane, relay_arn: str | None) -> Transport:
    server = plane.endpoint, plane.certificate_authority
    return Relay(account.clients, relay_arn, *server) if relay_arn else Direct(*server)
