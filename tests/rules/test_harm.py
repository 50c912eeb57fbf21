"""Harm that is a side effect is refused until it is accepted by name. Harm that is the request itself goes ahead."""

from unittest.mock import patch

import pytest

from poolkeeper.domain.errors import Invalid, Unavailable, Unreachable
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.kube.needs import read_needs
from tests.support.workloads import daemon_set, deployment, outcomes

ACCEPT = {"accept": ["PodsWouldNotFit"]}
PICKY = {"nodeSelector": {"role": "web"}}
SMALL = {"size": 1, "instanceType": "m5.large"}
TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
ELASTIC = {"enabled": True, "minSize": 0, "maxSize": 3}
MOST_OF_A_NODE = {"cpu": "1200m"}


def refusing(plan):
    return [blocker.subject for blocker in plan.blockers if blocker.refuses]


@pytest.fixture
def web(world):
    world.create("web", 2, labels={"role": "web"})
    world.deploy(deployment("picky", 2, **PICKY), daemon_set("agent", **PICKY))
    return world


@pytest.mark.parametrize(
    "change",
    [{"labels": {}}, {"labels": {"role": "webb"}}, {"taints": [TAINT]}, {"labels": {}, "image": "ami-2"}],
    ids=["label-removed", "label-changed", "taint-added", "roll"],
)
def test_a_change_that_shuts_pods_out_is_refused_until_that_is_accepted(web, change):
    assert set(web.refused("update", "web", **change)) == {"default/Deployment/picky", "default/DaemonSet/agent"}
    assert web.fewest_ready("picky") == web.fewest_ready("agent") == 2
    done = web.do("update", "web", options=ACCEPT, **change)
    assert [warning.code for warning in done.plan.warnings].count("PodsWouldNotFit") == 2


def test_a_label_that_no_pod_selects_or_that_another_pool_has_may_go(web):
    web.do("update", "web", labels={"role": "web", "spare": "x"})
    web.do("update", "web", labels={"role": "web"})
    web.create("other", 1, labels={"role": "web"})
    assert list(web.refused("update", "web", labels={})) == ["default/DaemonSet/agent"]


def test_one_harm_does_not_stand_for_another(web):
    assert web.refused("update", "web", labels={}, options={"accept": ["DataLoss", "NotCarriedOver"]})


def test_a_pool_cannot_accept_harm_for_good(web):
    with pytest.raises(Invalid, match="accept"):
        web.start("update", "web", defaultOptions=ACCEPT)


def test_a_label_is_not_taken_away_blindly(web):
    def out_of_reach(*_, **__):
        raise Unreachable("no route")

    web.kube.api.items = web.kube.api.call = out_of_reach
    assert "could not be read" in web.refused("update", "web", labels={})["pool web"]
    assert web.plan("update", "web", labels={"role": "web", "more": "x"}).blockers == []
    with pytest.raises(Unavailable, match="VPC CNI"):
        web.start("create", name="other", **SMALL)


@pytest.mark.parametrize(("action", "body"), [("delete", {}), ("scale", {"size": 0})])
def test_a_request_for_fewer_nodes_goes_ahead_and_its_plan_names_who_is_hurt(web, action, body):
    [blocker] = web.do(action, "web", **body).plan.blockers
    assert (blocker.code, blocker.subject, blocker.refuses) == ("PodsWouldNotFit", "default/Deployment/picky", None)


@pytest.mark.parametrize(
    "pools",
    [{"other": SMALL}, {"other": SMALL | {"tags": {"team": "shop"}}}, {"other": SMALL, "renamed": SMALL}],
    ids=["alone", "beside-a-change", "renamed-without-its-label"],
)
def test_a_prune_is_judged_by_the_state_in_which_the_whole_document_leaves_the_cluster(web, pools):
    web.create("other", 1)
    assert list(web.refused("prune", name="demo", nodePools=pools, prune=True)) == ["default/Deployment/picky"]


def test_a_document_may_move_a_label_from_one_pool_to_another(world):
    world.create("a", 1, labels={"role": "web"})
    world.create("b", 1)
    world.deploy(deployment("picky", 2, **PICKY))
    pools = {"a": SMALL, "b": SMALL | {"labels": {"role": "web"}}}
    assert outcomes(world.plan("apply", name="demo", nodePools=pools)) == {}
    assert world.refused("apply", name="demo", nodePools=pools | {"b": SMALL})


def test_what_others_attached_to_a_group_goes_along_to_its_sibling(web):
    old = web.group("web")
    old.traffic_sources, old.others_hooks = {"arn:front": "elbv2", "classic": "elb"}, ["backup"]
    old.tags["cost-centre"] = "42"
    roll = web.start("update", "web", capacityType="spot")
    web.until(lambda: len(web.machines("web")) > 2)
    [new] = {machine.group for machine in web.machines("web")} - {old.name}
    assert web.groups.groups[new].traffic_sources == old.traffic_sources
    web.finish(roll)
    assert (web.group("web").others_hooks, web.group("web").tags["cost-centre"]) == (["backup"], "42")


def test_what_cannot_go_along_refuses_the_move_but_not_a_roll_in_place(web):
    web.group("web").policies = ["cpu-60"]
    assert "scaling policy cpu-60" in str(web.refused("update", "web", capacityType="spot"))
    web.do("update", "web", image="ami-2")
    web.do("update", "web", capacityType="spot", options={"accept": ["NotCarriedOver"]})


def test_pods_that_lose_their_label_need_a_place_each(world):
    world.create("web", 4, labels={"role": "web"})
    world.deploy(deployment("picky", 4, requests=MOST_OF_A_NODE, **PICKY))
    world.create("other", 1, labels={"role": "web"})
    assert refusing(world.plan("update", "web", labels={})) == ["default/Deployment/picky"]


@pytest.mark.parametrize(
    ("size", "more"),
    [(1, {"builtIn": {"dryMode": True}}), (5, {"maxSize": 1}), (1, {})],
    ids=["dry-mode", "too-few-nodes", "too-small-nodes"],
)
def test_a_prune_counts_only_on_a_pool_that_could_hold_the_pods(world, size, more):
    world.create("old", size)
    world.deploy(deployment("shop", size, requests=MOST_OF_A_NODE))
    if not more:
        for pod in world.kube.pods_of("shop"):  # The fakes' nodes are all of one size.
            pod["spec"]["containers"][0]["resources"]["requests"] = {"cpu": "16"}
    new = {"instanceType": "m5.large", "autoscaling": ELASTIC | {"builtIn": {}} | more}
    world.create("new", 0, **new)
    assert refusing(world.plan("prune", name="demo", nodePools={"new": new}, prune=True)) == ["default/Deployment/shop"]


def test_a_pool_is_not_pruned_blindly(world):
    def out_of_reach(*_, **__):
        raise Unreachable("no route")

    world.create("web", 2)
    world.deploy(deployment("shop", 1))
    world.kube.api.items = world.kube.api.call = out_of_reach
    assert refusing(world.plan("prune", name="demo", nodePools={}, prune=True))


def test_a_label_goes_only_after_the_task_that_gives_it_to_another_pool(world):
    world.create("a", 1, labels={"role": "web"})
    world.create("b", 1)
    world.deploy(deployment("picky", 2, **PICKY))
    pools = {"a": SMALL, "b": SMALL | {"labels": {"role": "web"}, "image": "ami-2"}}
    plan = world.plan("apply", name="demo", nodePools=pools)
    tasks = {task.node_pool: task for task in plan.tasks}
    assert not refusing(plan) and tasks["b"].key in tasks["a"].needs


def test_a_taint_that_was_applied_without_a_roll_is_judged_by_the_roll_that_brings_it(world):
    world.create("web", 2)
    world.deploy(deployment("shop", 2, tolerations=[{"key": "dedicated", "operator": "Exists"}]), daemon_set("agent"))
    assert world.refused("update", "web", taints=[TAINT], options={"roll": False})
    world.do_unjudged("update", "web", taints=[TAINT], options={"roll": False})
    assert refusing(world.plan("update", "web", image="ami-2")) == ["default/DaemonSet/agent"]


@pytest.mark.parametrize(
    ("thing", "new_selector", "is_refused"),
    [
        (deployment("picky", 2, **PICKY), {"role": "web"}, True),
        (deployment("picky", 2, **PICKY), {}, False),
        (deployment("picky", 2, **PICKY), None, False),
        (daemon_set("agent", **PICKY), {}, True),
        (daemon_set("agent", **PICKY), {"role": "elsewhere"}, False),
        (daemon_set("agent", **PICKY), None, False),
    ],
    ids=[
        "same-selector",
        "selector-dropped",
        "removed",
        "agent-would-be-missing-for-a-while",
        "agent-moves",
        "agent-removed",
    ],
)
def test_a_document_that_takes_a_label_away_is_judged_by_its_new_manifests(world, thing, new_selector, is_refused):
    world.create("web", 1, labels={"role": "web"})
    world.deploy(thing)
    name = f"default/{thing['kind']}/{thing['metadata']['name']}"
    needs = (
        None if new_selector is None else read_needs({"containers": [], "nodeSelector": new_selector}, "default", {})
    )
    # The fakes apply no manifests.
    proposal = Proposal("manifests", "Apply 1 manifests", rewrites={name: needs})
    with patch("poolkeeper.services.documents.apply._propose_contents", return_value=[proposal]):
        assert refusing(world.plan("apply", name="demo", nodePools={"web": SMALL})) == [name] * is_refused
