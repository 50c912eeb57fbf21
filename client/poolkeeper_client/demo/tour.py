"""The demo's steps. Each checks from outside that what it claims has happened."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from poolkeeper_client.bodies import PoolRequest, RequestOptions
from poolkeeper_client.cli import details
from poolkeeper_client.cli.plans import show_plan
from poolkeeper_client.cli.progress import follow
from poolkeeper_client.cli.terminal import show
from poolkeeper_client.client import Client
from poolkeeper_client.demo.shop import MIN_AVAILABLE, REPLICAS, App, DemoFailed, Shop, until
from poolkeeper_client.errors import WaitTimeout
from poolkeeper_client.models import Operation

CLUSTER = "demo"
POOL = "web"
SIZE = 3

_OPERATION_SECONDS = 240


@dataclass
class Tour:
    client: Client
    shop: Shop
    single: App
    make_image: Callable[[str], str]
    _launched: set[str] = field(default_factory=set)

    def take(self) -> None:
        steps = {
            "Create a pool": self._create,
            "Run an app on it under a disruption budget, and one with a single replica": self._open_apps,
            "Change a label": self._relabel,
            "Roll to a new image": self._roll,
            "Try an image on which pods crash": self._roll_badly,
            "Delete the app and the pool": self._delete,
        }
        for number, (title, step) in enumerate(steps.items(), 1):
            show()
            show(f"{number}/{len(steps)}  {title}", "bold cyan")
            show(f"=> {step()}", "bold green")

    def _create(self) -> str:
        _as_typed("create", f"--instance-type m5.large --size {SIZE} --label team=shop")
        self._follow(
            self.client.create_pool(
                CLUSTER, {"name": POOL, "instanceType": "m5.large", "size": SIZE, "labels": {"team": "shop"}}
            )
        )
        zones = {node.zone for node in self.client.list_nodes(CLUSTER, POOL)}
        return f"{len(self._images())} nodes are Ready, in {len(zones)} zones."

    def _open_apps(self) -> str:
        self.shop.open()
        self.single.open()
        return f"{REPLICAS} pods are Ready, of which a budget needs {MIN_AVAILABLE}. The single replica has no budget."

    def _relabel(self) -> str:
        before = self._images()
        _as_typed("update", "--label team=checkout")
        fewest = self._update({"labels": {"team": "checkout"}})
        teams = [labels.get("team") for labels in self.shop.node_labels()]
        _expect(teams == ["checkout"] * SIZE, f"the nodes' team labels are {teams}.")
        _expect(self._images() == before, "a change of label replaced nodes.")
        _expect(fewest == REPLICAS, "a change of label disturbed the app.")
        return f"The same {SIZE} nodes carry the new label. No pod moved."

    def _roll(self) -> str:
        image = self.make_image("good")
        _as_typed("update", f"--image {image} --max-surge 2 --health-soak 2s")
        with self.single.watched() as single:
            fewest = self._update({"image": image, "options": {"maxSurge": 2, "health": {"soak": 2}}})
        self.single.close()
        _expect(set(self._images().values()) == {image}, "some nodes do not run the new image.")
        return (
            f"All {SIZE} nodes run the new image. Fewest Ready pods at any moment: {fewest} of {REPLICAS} under the "
            f"budget, and {single.fewest} of 1 for the single replica."
        )

    def _roll_badly(self) -> str:
        before, good = self._images(), self.client.get_pool(CLUSTER, POOL).image
        image = self.make_image("crashes-pods")
        options: RequestOptions = {"maxSurge": 2, "health": {"soak": 2, "timeout": 8}}
        _as_typed("update", f"--image {image} --max-surge 2 --health-soak 2s --health-timeout 8s")
        fewest = self._update({"image": image, "options": options}, "FAILED")
        after = self._images()
        _expect(len(self._launched) == 1, f"{len(self._launched)} nodes ran the bad image.")
        _expect(len(before.keys() - after.keys()) <= 1, "the bad image cost more than one of the old nodes.")
        _expect(set(after.values()) == {good} == {self.client.get_pool(CLUSTER, POOL).image}, "it was not rolled back.")
        return f"It was stopped at one node and rolled back. Fewest Ready pods at any moment: {fewest} of {REPLICAS}."

    def _delete(self) -> str:
        self.shop.close()
        _as_typed("delete", "")
        operation = self.client.delete_pool(CLUSTER, POOL)
        if not operation:
            raise DemoFailed("the pool was gone before it was deleted.")
        self._follow(operation)
        _expect(not list(self.client.list_pools(CLUSTER)), "the pool is still listed.")
        _expect(all(stack.node_pool != POOL for stack in self.client.list_stacks(CLUSTER)), "its stack remains.")
        until(lambda: not self.shop.node_labels(), "the pool's nodes to leave Kubernetes")
        return "The pool, its stack and its nodes are gone."

    def _update(self, change: PoolRequest, expected: str = "SUCCEEDED") -> int:
        """Returns the fewest pods that were Ready meanwhile."""
        plan = self.client.plan_update(CLUSTER, POOL, change)
        show_plan(plan)
        self._launched = set()
        with self.shop.watched() as shop:
            self._follow(self.client.update_pool(CLUSTER, POOL, change, plan=plan.id), expected, change.get("image"))
        fewest = shop.fewest
        _expect(fewest >= MIN_AVAILABLE, f"only {fewest} pods were Ready; the budget needs {MIN_AVAILABLE}.")
        return fewest

    def _follow(self, operation: Operation, expected: str = "SUCCEEDED", image: str | None = None) -> None:
        try:
            ended = follow(self._noting_launches(operation, image))
        except WaitTimeout as error:
            ended = error.operation
        details.outcome(ended)
        if ended.status != expected:
            details.operation_events(self.client.list_operation_events(CLUSTER, ended.id))
            raise DemoFailed(f"the operation is {ended.status}, and should be {expected}.")

    def _noting_launches(self, operation: Operation, image: str | None) -> Iterator[Operation]:
        """Keeps the instances that ran `image`, which after a rollback can no longer be asked for."""
        seen: set[str] = set()
        for state in self.client.watch(operation, timeout=_OPERATION_SECONDS, interval=0.5):
            if image and (new := {node.instance_id for node in state.nodes} - seen):
                nodes = [node for node in self.client.list_nodes(CLUSTER, POOL) if node.image]
                seen |= new & {node.instance_id for node in nodes}
                self._launched |= {node.instance_id for node in nodes if node.image == image}
            yield state

    def _images(self) -> dict[str, str | None]:
        """By instance, of a pool that must be whole: at its size, Ready and uncordoned."""
        nodes = list(self.client.list_nodes(CLUSTER, POOL))
        usable = [node for node in nodes if node.ready and not node.cordoned]
        _expect(len(usable) == len(nodes) == SIZE, f"{len(usable)} of {len(nodes)} nodes are usable, not {SIZE}.")
        return {node.instance_id: node.image for node in nodes}


def _as_typed(verb: str, flags: str) -> None:
    show(f"$ poolkeeper pool {verb} {CLUSTER} {POOL} {flags}".rstrip(), "dim")


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise DemoFailed(otherwise)
