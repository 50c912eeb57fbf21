"""Several clusters on the fakes, in one account whose publisher brings out releases."""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from poolkeeper.domain.paging import Paging
from poolkeeper.domain.parsing import parse
from poolkeeper.domain.pool.windows import Window
from poolkeeper.kube.cluster import Kube
from poolkeeper.services.fleet.campaign_admission import admit_campaign
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Request
from poolkeeper.services.queries.fleet import fleet_status
from tests.fakes.account import FakeAccount
from tests.fakes.kubernetes import FakeKubernetes
from tests.fakes.world import World
from tests.support.samples import image

# A cluster's controllers rest once no one has looked at it for this long, which keeps a large fleet quick.
_ACTIVE_SECONDS = 200


class Site(NamedTuple):
    aws: FakeAccount
    kubernetes: FakeKubernetes
    kube: Kube


class Fleet(World):
    def __init__(self):
        super().__init__()
        self.sites, self._looked_at, self.catalog = {}, {}, self.aws.catalog()
        self.catalog.images = tuple(one for one in self.catalog.images if one.id == "ami-e")
        self.behaviours = {}
        self.context.aws = lambda cluster: self._site(cluster.name).aws
        self.context.kube = lambda cluster, as_reader=False: self._site(cluster.name).kube
        self.publish()

    def publish(self, behaviour=None):
        """Returns the release's name. Its image is the recommended one from here on."""
        number = len(self.catalog.images)
        name, made = f"v2027{number:04}", image(f"ami-{number}")
        made = replace(made, name=made.name[:-9] + name, public=True, created_at=self.clock.timestamp())
        self.catalog.images, self.catalog.recommended["x86_64/standard"] = (*self.catalog.images, made), made.id
        self.behaviours[made.id] = behaviour
        return name

    def recall(self, release):
        since = self.clock.timestamp() - timedelta(seconds=1)
        recalled = (
            replace(one, deprecated_at=since) if one.name.endswith(release) else one for one in self.catalog.images
        )
        self.catalog.images = tuple(recalled)

    def add_cluster(self, name, pools=("web",), windows=(), **labels):
        kubernetes = FakeKubernetes(self.clock, self._changed)
        aws = FakeAccount(self.clock, kubernetes, self._changed, self.catalog)
        aws.groups.images, aws.stacks.on_settled = self.behaviours, self.aws.stacks.on_settled
        self.sites[name] = Site(aws, kubernetes, Kube(kubernetes.api))
        own = {
            "name": name,
            "version": 0,
            "labels": labels,
            "maintenance_windows": [parse(Window, one) for one in windows],
        }
        self.store.commit(self.store.cluster("demo").model_copy(update=own, deep=True))
        if pools:
            self.do_in(name, "create", nodePools={pool: {"size": 1, "instanceType": "m5.large"} for pool in pools})

    def start_in(self, cluster, action, pool=None, /, **body):
        return admit(self.context, Request(action, cluster, "test", pool, body))

    def do_in(self, cluster, action, pool=None, /, **body):
        operation = self.start_in(cluster, action, pool, **body)
        self.until(lambda: self.store.operation(cluster, operation.id).finished)
        assert self.store.operation(cluster, operation.id).status == "SUCCEEDED"

    def images_in(self, cluster):
        return sorted(machine.instance.image for machine in self.sites[cluster].aws.groups.live())

    def launch(self, stages, dry_run=False, **more):
        return admit_campaign(self.context, {"image": "latest", "stages": stages} | more, "lead", dry_run=dry_run)

    def steer(self, change, model, campaign, **body):
        return change(self.context, campaign.id, parse(model, body), "lead")

    def reach(self, campaign, word, seconds=86400):
        """Runs until the campaign, or one of its stages, has this status."""
        first = word in ("PAUSED", "SUCCEEDED", "FAILED", "CANCELLED")
        phases = lambda: self.store.table.get(("CAMPAIGNS", campaign.id))["phase"].split()  # noqa: E731
        self.until(lambda: word in phases()[: 1 if first else None], seconds)
        return self.look_at(campaign)

    def look_at(self, campaign):
        return self.context.require_campaign(campaign.id)

    def targets(self, campaign):
        return {
            str(target): target
            for stage in self.look_at(campaign).stages
            if not stage.undoes
            for target in stage.targets
        }

    def status(self, cluster=None, state=None, **labels):
        rows = fleet_status(self.context, cluster, labels, state, Paging()).node_pools
        return {f"{row.cluster}/{row.node_pool}": row for row in rows}

    def _site(self, name):
        self._looked_at[name] = self.clock.now()
        return self.sites[name]

    def _settle(self):
        for name, at in list(self._looked_at.items()):
            self.sites[name].aws.groups.reconcile()
            self.sites[name].kubernetes.settle()
            if at < self.clock.now() - _ACTIVE_SECONDS:
                self._looked_at.pop(name, None)
