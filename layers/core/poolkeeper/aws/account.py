"""The adapters for one AWS account and region. They cost nothing until they make their first call."""

from poolkeeper.aws.alarms import CloudWatchAlarms
from poolkeeper.aws.autoscaling import Groups
from poolkeeper.aws.bus import Forwarding
from poolkeeper.aws.catalog import AwsCatalog
from poolkeeper.aws.clients import Clients
from poolkeeper.aws.cloudformation import CloudTrail, Stacks
from poolkeeper.aws.discovery import Discovery
from poolkeeper.aws.ebs_keys import EbsKeys
from poolkeeper.aws.eks import Eks, NodeGroups, Upgrades
from poolkeeper.aws.files import Files
from poolkeeper.aws.instances import Instances, Quotas
from poolkeeper.aws.leftovers import Interfaces, Leftovers
from poolkeeper.aws.load_balancers import LoadBalancers
from poolkeeper.aws.node_logs import LogLinks, RunCommand
from poolkeeper.aws.permissions import Permissions
from poolkeeper.aws.routes import Routes
from poolkeeper.domain.pool.facts import Catalog
from poolkeeper.domain.pool.files import FileStore


class Account:
    def __init__(self, clients: Clients, stack_role_arn: str) -> None:
        self.clients = clients
        self.alarms = CloudWatchAlarms(clients)
        self.cloudtrail = CloudTrail(clients)
        self.discovery = Discovery(clients)
        self.ebs_keys = EbsKeys(clients)
        self.eks = Eks(clients)
        self.forwarding = Forwarding(clients)
        self.groups = Groups(clients)
        self.instances = Instances(clients)
        self.interfaces = Interfaces(clients)
        self.load_balancers = LoadBalancers(clients)
        self.log_links = LogLinks(clients)
        self.permissions = Permissions(clients)
        self.quotas = Quotas(clients)
        self.routes = Routes(clients)
        self.run_command = RunCommand(clients)
        self.stacks = Stacks(clients, stack_role_arn)

    def catalog(self) -> Catalog:
        """A catalog remembers its answers, so each request takes a new one."""
        return AwsCatalog(self.clients)

    def files(self, store: FileStore) -> Files:
        return Files(self.clients, store)

    def leftovers(self, eks_name: str, vpc_id: str | None = None) -> Leftovers:
        return Leftovers(self.clients, eks_name, vpc_id)

    def node_groups(self, eks_name: str) -> NodeGroups:
        return NodeGroups(self.clients, eks_name)

    def upgrades(self, eks_name: str) -> Upgrades:
        return Upgrades(self.clients, eks_name)
