"""Playing an operation's moves through on the placement model, to tell how each workload will fare."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from poolkeeper.domain.inventory.needs import HOST_LABEL, NODE_NAME, ZONE_LABEL
from poolkeeper.domain.inventory.workloads import KubeNode, Owner, Pod, Workload, workload_by_owner
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.placement.elastic import ElasticPool
from poolkeeper.domain.placement.new_nodes import may_be_provided, new_node, uncertain_resources
from poolkeeper.domain.placement.placement import Place, Placement, by_size, successor_of
from poolkeeper.domain.plan.tasks import Rewrites
from poolkeeper.domain.pool.facts import InstanceType
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.rollout.drain import blocker_for, is_drained, will_block
from poolkeeper.domain.rollout.floor import Tally, count, why_not_recreated
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.domain.rollout.outcomes import WorkloadAtRisk, Workloads
from poolkeeper.domain.rollout.risks import forced_out, last_pod_stops, risk, stranded, usual_risk
from poolkeeper.domain.rollout.successors import mode_for, why_no_second_copy
from poolkeeper.domain.rollout.work import Work

_PENDING_TRIED = 200
_OF_ONE_NODE = (NODE_NAME, HOST_LABEL, ZONE_LABEL)


@dataclass
class Rehearsal:
    """One pool's part. The parts of a document share the placement, so each starts from where the last has ended."""

    placement: Placement
    work: Work
    options: Options
    kind: InstanceType | None  # The smallest that a new node may be. None where Karpenter chooses.
    now: float
    check_time: Callable[[], None]
    elastic: Callable[[], Sequence[ElasticPool]] = tuple
    rewritten: Rewrites = field(default_factory=dict)
    blockers: list[Blocker] = field(default_factory=list)
    homeless: list[Pod] = field(default_factory=list)
    # The workloads with a pod that would have no node: because its node goes, or because of a label or a taint.
    without_room: list[WorkloadAtRisk] = field(default_factory=list)
    shut_out: list[WorkloadAtRisk] = field(default_factory=list)
    _deselected: list[Pod] = field(default_factory=list)
    _touched: set[str] = field(default_factory=set)
    _risks: list[WorkloadAtRisk] = field(default_factory=list)
    _tallies: dict[str, Tally] = field(default_factory=dict)
    _placed: list[tuple[Pod, bool]] = field(default_factory=list)  # Each with whether its node's replacement took it.
    _newly_running: Counter[Owner | None] = field(default_factory=Counter)  # Pending pods that new nodes will take.
    _launched: int = 0

    def __post_init__(self) -> None:
        self.reading = self.placement.reading
        self._pending = sorted((pod for pod in self.placement.pending if pod.unschedulable and pod.active), key=by_size)

    @property
    def workloads(self) -> Workloads:
        risks = [*self.shut_out, *self.without_room, *self._risks]
        return Workloads.of(len(self._touched - {found.workload for found in risks}), risks)

    def give_up_on(self, pods: Iterable[Pod]) -> None:
        """One pod's place depends on all the others', so nothing is known to be safe until all have been placed."""
        reason = "there was no time left to judge where its pods would go"
        remedy = "Plan again, or fewer nodes at once. The operation still checks each pod before it evicts it"
        workloads = {str(found): found for found in (workload_by_owner(pod) for pod in pods if pod.is_workload)}
        self._touched.clear()
        self.add_risks(risk(workload, "unknown", reason, remedy) for workload in workloads.values())

    def add_risks(self, risks: Iterable[WorkloadAtRisk | None]) -> None:
        self._risks += filter(None, risks)

    def relabel(self, nodes: Sequence[KubeNode]) -> None:
        """A running pod keeps its node whatever the labels say, so the harm comes at its next restart."""
        before, after = self.work.before, self.work.after
        assert before and after
        nodes = [node for node in nodes if node.name in self.placement.nodes]
        for node in nodes:
            kept = {key: value for key, value in node.labels.items() if key not in before.labels}
            self.placement.relabel(node.name, kept | after.labels)
        for node in nodes:
            changed = self.placement.nodes[node.name]
            self._check_daemon_sets(node, changed)
            for pod in self._pods_of(node):
                if pod.needs.selects(node.selectable) and not pod.needs.selects(changed.selectable):
                    self._deselected.append(pod)

    def add_taints(self, nodes: Sequence[KubeNode]) -> None:
        """Without a roll, every node that comes from now on has them."""
        for node in nodes:
            self._check_daemon_sets(node, replace(node, taints=(*node.taints, *self.work.new_taints)))

    def judge_deselected(self) -> None:
        """This comes last, because another pool of the same document may gain the label, or go."""
        for pod in (pod for pod in self._deselected if pod.node in self.placement.nodes):
            self.check_time()
            workload = self.reading.workload(pod)
            if (new := self.rewritten.get(str(workload), pod.needs)) is None:
                continue
            needs = replace(pod.needs, node_selectors=new.node_selectors, tolerations=new.tolerations)
            if needs.selects(self.placement.nodes[pod.node or ""].selectable):
                continue
            if (place := self.placement.find(restarted := replace(pod, needs=needs))).node:
                self.placement.move(restarted, place.node)
            elif not self._another_pool_grows_for(restarted):
                reason = f"its pods run on, but have no node once they are restarted: {place.why_none}"
                self.shut_out.append(risk(workload, "downtime", reason, "Change its selector first"))

    def grow(self, count: int, like: KubeNode | None) -> None:
        for _ in range(count):
            self._launch(like, "")

    def retire(self, leaving: Sequence[KubeNode], launching: int) -> None:
        placement, deferred = self.placement, []
        # With maxUnavailable, a node may be drained before its replacement is there.
        comes_after = self.options.pace(self.work.reference_size).unavailable > 0
        for node in leaving:
            placement.cordon(node.name)
        self.grow(launching - len(leaving), like=leaving[0])
        # A pod with a volume needs a replacement in its own zone most.
        for index, node in enumerate(sorted(leaving, key=lambda n: not any(p.claims for p in self._pods_of(n)))):
            self.check_time()
            replaced, zone = index < launching, node.labels.get(ZONE_LABEL, "")
            new = self._launch(node, zone) if replaced and not comes_after else None
            unplaced = [pod for pod in self._pods_of(node) if self._moves(pod) and not self._place(pod, new)]
            # A pod that must be near another has a place once that one has moved.
            deferred += [pod for pod in unplaced if not (pod.needs.affinity and self._place(pod, new))]
            placement.remove_node(node.name)
            if replaced and comes_after:
                self._launch(node, zone)
        for pod in deferred:
            self.check_time()
            self._place_last(pod, comes_after and launching > 0)
        self._check_margins(contested=bool(deferred or self._newly_running))

    @cached_property
    def _usual_labels(self) -> set[str]:
        """A label that only some of the pool's nodes have was put there by hand, and a new node will not get it."""
        name = self.work.after.name if self.work.after else None
        keys = [set(node.labels) for node in self.placement.as_read.values() if node.labels.get(POOL_LABEL) == name]
        return set.intersection(*keys) if keys else {key for n in self.reading.nodes.values() for key in n.labels}

    def _pods_of(self, node: KubeNode) -> list[Pod]:
        return sorted((pod for pod in self.placement.pods_on(node.name) if pod.is_workload and pod.active), key=by_size)

    def _launch(self, like: KubeNode | None, zone: str) -> str:
        spec, self._launched = self.work.after, self._launched + 1
        assert spec
        zones, before = spec.availability_zones, self.work.as_nodes_were_launched
        zone = zone if zone in zones else zones[self._launched % len(zones)]
        typical = like and replace(like, labels={k: v for k, v in like.labels.items() if k in self._usual_labels})
        node = new_node(f"new node {self._launched} of {spec.name}", zone, spec, before, typical, self.kind)
        self.placement.add_node(node)
        if typical:
            self._check_daemon_sets(typical, node)
        # Pods that are pending now take a new node before any pod is moved to it.
        for pod in self._pending[:_PENDING_TRIED]:
            if self.placement.find(pod, among=[node.name]).node:
                self.placement.move(pod, node.name)
                self._pending.remove(pod)
                self._newly_running[pod.owner] += 1
        return node.name

    def _check_daemon_sets(self, old: KubeNode, new: KubeNode) -> None:
        for found in self.reading.daemon_sets:
            # One that picks its nodes by name or by zone is about single nodes, and not about the pool.
            same_node = {**new.labels, **{k: v for k, v in old.selectable.items() if k in _OF_ONE_NODE}}
            if found.needs.accepts(old.selectable, old.taints) and not found.needs.accepts(same_node, new.taints):
                namespace, name = found.name.split("/")
                # Manifests come after pools, so one that is to run here again would be missing until then.
                new_needs = self.rewritten.get(f"{namespace}/DaemonSet/{name}", found.needs)
                places = ((old.selectable, old.taints), (same_node, new.taints))
                if not (new_needs and any(new_needs.accepts(*place) for place in places)):
                    continue
                owner, reason = Owner("DaemonSet", name, found.uid), "it no longer runs on the pool's nodes"
                remedy = "Change its selector or its tolerations first, if it is still needed"
                self.shut_out.append(risk(Workload(namespace, owner, owner), "downtime", reason, remedy))

    def _moves(self, pod: Pod) -> bool:
        """Notes what keeps the pod where it is. Returns whether a successor will need a place."""
        workload, drain = self.reading.workload(pod), self.options.drain
        self._touched.add(str(workload))
        if not is_drained(pod, drain):
            reason = "drain.podSelector leaves its pod to end with the node"
            self.add_risks([risk(workload, "downtime", reason, "Widen drain.podSelector")])
        elif blocker := will_block(pod, self.reading, drain):
            self._block(workload, blocker)
        self.add_risks([usual_risk(pod, workload)])
        return pod.owner is not None

    def _block(self, workload: Workload, blocker: Blocker) -> None:
        self.blockers.append(blocker)
        if self.options.drain.force:
            self.add_risks([forced_out(workload, f"drain.force is set, and {blocker.reason}")])
        else:
            self.add_risks([risk(workload, "blocked", str(blocker), blocker.remedy)])

    def _place(self, pod: Pod, replacement: str | None) -> bool:
        workload, placement = self.reading.workload(pod), self.placement
        successor = successor_of(pod, workload)
        own = placement.find(successor, among=[replacement]).node if replacement else None
        if why_not_recreated(pod, workload, self.reading.pods_of(workload)):
            return False
        if not (node := own or placement.find(successor).node):
            if takes_turns := self._newly_running[pod.owner] > 0 and not workload.job:
                self._newly_running[pod.owner] -= 1
                placement.move(pod, None)
                self._check_budget(pod, workload)
            return takes_turns
        self._check_floor(pod, workload)
        is_new = node not in placement.as_read
        if is_new and (unsure := uncertain_resources(pod, placement.as_read[pod.node or ""], placement.nodes[node])):
            reason = f"how much {unsure[0]} the new instance type has is not known until a node has joined"
            self.add_risks([risk(workload, "unknown", reason, "Check that the type has enough")])
        placement.move(successor, node)
        placement.rotate(node)
        self._placed.append((successor, own is not None))
        return True

    def _check_margins(self, contested: bool) -> None:
        """Pods may come in another order, and the scheduler spreads them as it sees fit.

        So a pod is sure of a place only if its node's replacement holds it, or another like it would still find one.
        """
        unsure = {(pod.owner, pod.claims): pod for pod, replaced in self._placed if contested or not replaced}
        for pod in unsure.values():
            self.check_time()
            ports = pod.needs.host_ports if contested else ()
            alone = replace(pod.needs, anti_affinity=(), spreads=(), host_ports=ports)
            if not self.placement.find(replace(pod, uid="", node=None, labels={}, needs=alone)).node:
                reason = "a pod has a place only if others do not take it first"
                self.add_risks([risk(self.reading.workload(pod), "unknown", reason, "Leave more room")])

    def _check_floor(self, pod: Pod, workload: Workload) -> None:
        if workload.job or not pod.ready or not pod.owner:
            return
        if workload.uid not in self._tallies:
            pods = self.reading.pods_of(workload)
            self._tallies[workload.uid] = count(workload, pods, self.now, self.options.health.timeout)
        drain, is_last = self.options.drain, self._tallies[workload.uid].ready == 1
        shut = next((budget for budget in self.reading.budgets_covering(pod) if not budget.allowed), None)
        if mode_for(pod, drain) == "always" or (is_last and not shut):
            obstacle = why_no_second_copy(pod, workload, self.reading, drain)
            if not obstacle and self.placement.find(pod, beside_itself=True).node:
                return
            if shut and shut.never_opens and not obstacle:
                self._block(workload, blocker_for(pod, pod.node or "", [shut], drain))
            self.add_risks([last_pod_stops(workload, obstacle)] if is_last else [])
        self._check_budget(pod, workload)

    def _check_budget(self, pod: Pod, workload: Workload) -> None:
        for budget in self.reading.budgets_covering(pod):
            if not (budget.allowed or budget.never_opens):
                reason = f"budget {budget} is closed until more of its pods are Ready"
                self.add_risks([risk(workload, "unknown", reason, "Mend the replicas that are not Ready")])

    def _place_last(self, pod: Pod, waits_for_replacement: bool) -> None:
        workload = self.reading.workload(pod)
        why = why_not_recreated(pod, workload, self.reading.pods_of(workload))
        place = Place(None, why) if why else self.placement.find(successor_of(pod, workload))
        self.placement.move(pod, place.node)
        if place.node and waits_for_replacement:
            reason = "a pod has no node until the one that replaces its own is Ready"
            self.add_risks([risk(workload, "downtime", reason, "Set maxUnavailable to 0")])
        elif place.node or (not why and self._may_get_a_node(pod)):
            reason = "a pod has a place only once other nodes have come or gone"
            self.add_risks([risk(workload, "unknown", reason, "Allow more surge, or leave more room")])
        elif self.work.pruned and str(workload) in self.rewritten:
            reason = "it depends on where the document's manifests put its pods, which is judged before the pool goes"
            self.add_risks([risk(workload, "unknown", reason, "Check that its manifest selects a pool that stays")])
        else:
            self.homeless.append(pod)
            self.without_room.append(stranded(workload, place))

    def _may_get_a_node(self, pod: Pod) -> bool:
        after, before = self.work.after, self.work.as_nodes_were_launched
        if after and after.traits.provisions_for_pods and may_be_provided(pod, self.reading, after, before):
            return True
        # A roll evicts no pod without a place, so no other pool's autoscaler would ever see it pending.
        return (self.work.asks_for_fewer_nodes or self.work.pruned) and self._another_pool_grows_for(pod)

    def _another_pool_grows_for(self, pod: Pod) -> bool:
        own = self.work.after or self.work.before
        others = (pool for pool in self.elastic() if not own or pool.spec.name != own.name)
        return any(pool.takes(pod, self.placement) for pool in others)
