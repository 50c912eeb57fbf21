"""Harm that is a side effect is refused until it is accepted by name. Harm that is the request itself goes ahead."""

import pytest

from poolkeeper.domain.errors import Invalid, Unavailable, Unreachable
from tests.support.workloads import daemon_set, deployment, outcomes

ACCEPT = {"accept": ["PodsWouldNotFit"]}
PICKY = {"nodeSelector": {"role": "web"}}
SMALL = {"size": 1, "instanceType": "m5.large"}
TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}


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
