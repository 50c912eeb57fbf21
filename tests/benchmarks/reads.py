"""The bytes that a roll of 10 nodes reads from Kubernetes, alone and among 10,000 and 100,000 other pods."""

from tests.fakes.crowd import Crowd, surround
from tests.fakes.world import World
from tests.support.workloads import apart, budget, daemon_set, deployment

PODS_PER_NODE = 25


def roll_among(crowd, *more):
    """Returns the API, which has counted all that the plan and the roll have read. It runs at the default settings."""
    world = World()
    world.create("web", 10)
    world.deploy(
        deployment("shop", 20),
        budget("shop", minAvailable=16),
        deployment("search", 6, affinity=apart("search")),
        deployment("admin", 1),
        daemon_set("agent"),
        *more,
    )
    api = surround(world, crowd)
    world.do("update", "web", image="ami-2")
    assert world.fewest_ready("shop") >= 16 and world.fewest_ready("admin") == 1
    return api


def told(api):
    whole = ", ".join(f"{resource} {count}" for resource, count in sorted(api.lists.items()))
    largest = ", ".join(f"{resource} {size / 1e6:.2f}" for resource, size in api.bytes.most_common(4))
    return f"{api.bytes.total() / 1e6:.2f} MB ({largest}); lists of the whole cluster: {whole}"


def run():
    yield f"the pool alone: {told(roll_among(Crowd(0)))}"
    for pods in (10_000, 100_000):
        yield f"among {pods:,} pods: {told(roll_among(Crowd(pods // PODS_PER_NODE, PODS_PER_NODE)))}"
    crowd = Crowd(10_000 // PODS_PER_NODE, PODS_PER_NODE, volumes=1000)
    yield f"among 10,000 pods and 1,000 volumes: {told(roll_among(crowd))}"
