"""A campaign over 200 clusters and 2,000 pools in one account and region, on the fakes, with every step run twice."""

import math
from collections import Counter, defaultdict

from poolkeeper.services.fleet.observer import observe_fleet
from tests.fakes.fleet import Fleet

CLUSTERS, POOLS_EACH, CONCURRENCY = 200, 10, 10
WINDOW = 5  # Seconds. EC2's bucket of 100 requests, refilled at 20 a second, is empty after that long.
_EC2 = ("of_groups", "troubles", "ended", "is_running", "tags_of", "console_output", "launch_settings", "retag")
_STACK_CALLS = {"describe": "CloudFormation's DescribeStacks"}
LIMITS = {
    "EC2": "20",
    "Auto Scaling": "not published",
    "CloudFormation's DescribeStacks": "not published",
    "the rest of CloudFormation": "not published",
    "write units on the campaign's item": "1,000",
    "read units on the campaign's item": "3,000",
}


class Counted:
    """Counts the calls of an adapter, each of which is one request at this size."""

    def __init__(self, adapter, count):
        self._adapter, self._count = adapter, count

    def __getattr__(self, name):
        found = getattr(self._adapter, name)
        if not callable(found) or name in ("reconcile", "live"):
            return found
        self._count(name)
        return found


def meter(fleet):
    """By service and window, the requests from here on."""
    used, table = defaultdict(Counter), fleet.store.table
    get, write = table.get, table.write

    def add(service, amount=1):
        if fleet.workflows.in_step:
            used[service][fleet.clock.now() // WINDOW] += amount

    def size(item):
        return sum(len(value) for value in item.values() if isinstance(value, str | bytes))

    def reading(key):
        if (item := get(key)) and key[0] == "CAMPAIGNS":
            add("read units on the campaign's item", math.ceil(size(item) / 4096))
        return item

    def writing(writes):
        for one in writes:
            if one.key[0] == "CAMPAIGNS":
                add("write units on the campaign's item", min(len(writes), 2) * math.ceil(size(one.item) / 1024))
        write(writes)

    table.get, table.write = reading, writing
    for aws in (site.aws for site in fleet.sites.values()):
        groups = Counted(aws.groups, lambda name: add("EC2" if name in _EC2 else "Auto Scaling"))
        aws.groups = aws.instances = aws.discovery = groups
        aws.stacks = Counted(aws.stacks, lambda name: add(_STACK_CALLS.get(name, "the rest of CloudFormation")))
    return used


def run():
    fleet = Fleet()
    for number in range(CLUSTERS):
        fleet.add_cluster(f"c{number:03}", [f"p{n}" for n in range(POOLS_EACH)], env="prod" if number else "dev")
    release, used, began = fleet.publish(), meter(fleet), fleet.clock.now()
    fleet.workflows.repeats_steps = True
    stages = [{"name": env, "clusters": {"env": env}, "concurrency": CONCURRENCY} for env in ("dev", "prod")]
    campaign = fleet.reach(fleet.launch(stages), "SUCCEEDED", seconds=30 * 86400)
    endings = Counter(target.status for target in fleet.targets(campaign).values())
    images = Counter(image for name in fleet.sites for image in fleet.images_in(name))
    hours = (fleet.clock.now() - began) / 3600
    yield f"targets {dict(endings)} and nodes {dict(images)} after {hours:.1f} hours, {CONCURRENCY} clusters at once"
    yield f"{campaign.executions} executions, of at most {fleet.workflows.most_campaign_steps} steps"
    for service, limit in LIMITS.items():
        yield f"{service}: at most {max(used[service].values()) / WINDOW:.1f} a second; the limit is {limit}"
    observe_fleet(fleet.context)
    reads, query = [], fleet.store.table.query
    fleet.store.table.query = lambda *given, **named: reads.append(given) or query(*given, **named)
    page = Counter(row.release == release for row in fleet.status().values())
    yield f"a page of the fleet's status: {len(reads)} queries; {page[True]} of its {page.total()} pools run {release}"
