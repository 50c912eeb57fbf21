"""A document with a hundred pools, within one request's time and one item's size."""

import base64
import json
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.inventory.workloads import KubeNode
from poolkeeper.domain.plan.plan import Change, Plan, fitted
from poolkeeper.kube.snapshot import Snapshot, once
from poolkeeper.store.items import packed


def test_all_pools_share_one_listing_of_the_nodes_pods_and_budgets():
    calls = Counter()

    def listing(name, answer):
        return lambda *_, **__: calls.update([name]) or answer

    nodes = [KubeNode(f"node-{n}", "", True, labels={"pool": f"p{n}"}) for n in range(100)]
    kube = SimpleNamespace(
        api=None, nodes=listing("nodes", nodes), all_pods=listing("pods", []), budgets=listing("budgets", [])
    )
    snapshot = Snapshot(kube, 0)
    for n, node in enumerate(nodes):
        assert (snapshot.nodes(f"pool=p{n}"), snapshot.all_pods(0), snapshot.budgets()) == ([node], [], [])
    assert (snapshot.nodes(), calls) == (nodes, {"nodes": 1, "pods": 1, "budgets": 1})


def test_a_cluster_that_does_not_answer_is_waited_for_once():
    tries = []

    def connect():
        tries.append(1)
        raise Unreachable("timed out")

    kube = once(connect)
    for _ in range(3):
        with pytest.raises(Unreachable, match="timed out"):
            kube()
    assert tries == [1]


def plan_with_scripts(characters):
    noise = random.Random(7)
    scripts = {f"p{n}": [base64.b64encode(noise.randbytes(characters)).decode()] for n in range(100)}
    changes = [
        Change(node_pool=p, field="preBootstrapCommands", before=None, after=s, effect="roll")
        for p, s in scripts.items()
    ]
    return Plan(id="plan", changes=changes)


def test_a_plan_that_would_not_fit_an_item_shows_every_change_with_a_shorter_value():
    large = plan_with_scripts(7000)
    plan = fitted(large)
    assert len(json.dumps(packed(plan))) < 250_000 < 400_000 < len(json.dumps(packed(large)))
    assert (plan.id, len(plan.changes), plan.warnings[0].code) == ("plan", 100, "PlanShortened")
    assert fitted(plan_with_scripts(700)) == plan_with_scripts(700)
