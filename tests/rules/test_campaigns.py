"""A campaign takes one release through stages of clusters, and stops where it does harm."""

import random
from datetime import timedelta

import pytest

from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.domain.fleet.campaign import notification_of_campaign
from poolkeeper.domain.fleet.campaign_requests import ApproveRequest, ResumeCampaignRequest
from poolkeeper.domain.model import Reasoned
from poolkeeper.domain.pool.requests import CancelRequest
from poolkeeper.services.fleet.campaign_control import (
    approve_stage,
    cancel_campaign,
    pause_campaign,
    recover_campaign,
    resume_campaign,
)
from poolkeeper.services.fleet.freezes import freeze_cluster, lift_freeze
from poolkeeper.services.fleet.observer import observe_fleet

DEV, PROD = {"name": "dev", "clusters": {"env": "dev"}}, {"name": "prod", "clusters": {"env": "prod"}}


def resume(fleet, campaign, **body):
    return fleet.steer(resume_campaign, ResumeCampaignRequest, campaign, **body)


def cancel(fleet, campaign, **body):
    return fleet.steer(cancel_campaign, CancelRequest, campaign, **body)


def updates(fleet):
    return [one for one in fleet.store.operations(None, None, 100).found if one.type == "update"]


def test_production_gets_the_release_that_development_ran_once_it_is_approved(fleet):
    tested = fleet.publish()
    campaign = fleet.launch([DEV | {"soak": "1h"}, PROD | {"approval": True}], reason="Weekly")
    assert campaign.releases == {"al2023": tested}
    with pytest.raises(Conflict, match="awaits no approval"):
        fleet.steer(approve_stage, ApproveRequest, campaign, stage="prod")
    soak_began = fleet.reach(campaign, "SOAKING") and fleet.clock.now()
    waiting = fleet.reach(campaign, "AWAITING_APPROVAL")
    assert (
        fleet.clock.now() >= soak_began + 3590 and "campaign approve" in notification_of_campaign(waiting, "").message
    )
    fleet.publish("never-joins")
    fleet.wait(600)
    assert (fleet.images_in("dev"), fleet.images_in("prod"), fleet.workflows.next_due()) == (["ami-2"], ["ami-1"], None)
    fleet.steer(approve_stage, ApproveRequest, campaign, stage="prod")
    assert fleet.reach(campaign, "SUCCEEDED").stages[1].approved_by == "lead"
    assert (fleet.images_in("prod"), {one.reason for one in updates(fleet)}) == (["ami-2"], {"Weekly"})


def test_a_failure_pauses_it_and_a_resume_tries_again_or_skips(fleet):
    fleet.publish("never-joins")
    campaign = fleet.launch([DEV, PROD])
    assert "dev/web of stage dev has failed" in fleet.reach(campaign, "PAUSED").status_message
    fleet.reach(resume(fleet, campaign), "PAUSED")
    assert (len(updates(fleet)), fleet.images_in("dev"), fleet.images_in("prod")) == (2, ["ami-1"], ["ami-1"])
    with pytest.raises(Invalid, match="no target that waits"):
        resume(fleet, campaign, skip=["dev/nope"])
    fleet.behaviours.clear()
    fleet.reach(resume(fleet, campaign, skip=["dev"]), "SUCCEEDED")
    assert (fleet.images_in("dev"), fleet.images_in("prod")) == (["ami-1"], ["ami-2"])


def test_a_stage_goes_on_past_the_failures_that_it_tolerates(fleet):
    fleet.publish()
    fleet.sites["dev"].aws.groups.images = {"ami-2": "never-joins"}
    done = fleet.reach(fleet.launch([{"name": "all", "clusters": {}, "toleratedFailures": 1}]), "SUCCEEDED")
    assert done.status_message == "Targets: 1 failed, 1 succeeded."


def test_a_recall_pauses_it_and_a_cancel_takes_the_release_off_again(fleet):
    release = fleet.publish()
    campaign = fleet.launch([DEV | {"soak": 3600}, PROD])
    fleet.reach(campaign, "SOAKING")
    fleet.recall(release)
    assert "recalled by its publisher. It has reached dev/web" in fleet.reach(campaign, "PAUSED").status_message
    fleet.reach(resume(fleet, campaign), "PAUSED")
    done = fleet.reach(cancel(fleet, campaign, rollback=True), "CANCELLED")
    assert [(stage.name, stage.status) for stage in done.stages] == [
        ("dev", "CANCELLED"),
        ("prod", "SKIPPED"),
        ("dev (rollback)", "SUCCEEDED"),
    ]
    assert fleet.images_in("dev") == fleet.images_in("prod") == ["ami-1"]
    assert fleet.launch([DEV], dry_run=True).releases == {"al2023": "v20270001"}


def test_an_alarm_during_the_soak_pauses_it_and_the_soak_starts_again(fleet):
    fleet.publish()
    fleet.aws.alarm_states["errors"] = "OK"
    campaign = fleet.launch([DEV | {"soak": 3600, "alarms": ["errors"]}, PROD])
    fleet.reach(campaign, "SOAKING")
    fleet.wait(3000)
    fleet.aws.alarm_states["errors"] = "ALARM"
    assert "Alarm errors" in fleet.reach(campaign, "PAUSED").status_message
    fleet.aws.alarm_states["errors"] = "OK"
    resume(fleet, campaign)
    fleet.wait(3000)
    assert fleet.images_in("prod") == ["ami-1"]
    fleet.reach(campaign, "SUCCEEDED")


@pytest.mark.parametrize("obstacle", ["frozen", "cannot be reached", "is held by", "maintenance window"])
def test_a_cluster_that_cannot_be_changed_waits_visibly_and_holds_up_no_other(fleet, obstacle):
    fleet.add_cluster(
        "a", env="prod", windows=[{"cron": "0 20 * * *", "duration": "4h"}] * (obstacle == "maintenance window")
    )
    fleet.publish()
    api, tomorrow = fleet.sites["a"].kubernetes.api, (fleet.clock.timestamp() + timedelta(days=1)).isoformat()
    if obstacle == "is held by":
        fleet.sites["a"].aws.groups.boot_seconds = lambda: 850
        fleet.start_in("a", "scale", "web", size=2)
    if obstacle == "frozen":
        freeze_cluster(fleet.context, "a", {"until": tomorrow, "reason": "Sale"}, "lead")
    api.reachable = obstacle != "cannot be reached"
    campaign = fleet.launch([PROD])
    fleet.until(lambda: fleet.targets(campaign)["prod/web"].status == "SUCCEEDED")
    waiting = fleet.targets(campaign)["a/web"]
    assert waiting.status == "WAITING" and obstacle in waiting.reason
    api.reachable = True
    lift_freeze(fleet.context, "a")
    fleet.reach(campaign, "SUCCEEDED")
    assert set(fleet.images_in("a")) == {"ami-2"}


def test_pools_whose_image_is_not_the_campaigns_to_choose_are_skipped_with_the_reason(fleet):
    fleet.add_cluster("mixed", pools=("custom", "done", "pinned"), env="dev")
    fleet.do_in("mixed", "update", "custom", image="ami-e")
    fleet.publish()
    fleet.do_in("mixed", "update", "done", image="latest")
    campaign = fleet.launch([DEV | {"approval": True}])
    fleet.reach(campaign, "AWAITING_APPROVAL")
    fleet.do_in(
        "mixed", "apply", name="mixed", nodePools={"pinned": {"size": 1, "instanceType": "m5.large", "image": "ami-1"}}
    )
    fleet.reach(fleet.steer(approve_stage, ApproveRequest, campaign, stage="dev"), "SUCCEEDED")
    reasons = {name: target.reason for name, target in fleet.targets(campaign).items()}
    assert reasons == {
        "dev/web": None,
        "mixed/custom": "It runs the custom image ami-e.",
        "mixed/done": "It runs this image already.",
        "mixed/pinned": "Its document pins image ami-1, and its next apply would undo the campaign.",
    }


@pytest.mark.parametrize(
    ("stages", "more", "told"),
    [
        ([DEV | {"clusters": {"env": "qa"}}], {}, "no registered cluster has the labels env=qa"),
        ([DEV, PROD | {"clusters": {}}], {}, "dev is in stage dev already"),
        ([DEV | {"nodePools": ["wbe"]}], {}, "has a pool wbe"),
        ([DEV | {"alarms": ["nope"]}], {}, "no alarm nope"),
        ([DEV], {"image": "release:v19990101"}, "the newest is v20270001"),
        ([DEV], {"image": "ami-1"}, "an id is for one region"),
        ([DEV], {"image": "ssm:/poolkeeper/golden"}, "names no image"),
        ([DEV], {"version": "1.35"}, "either image or version"),
        ([DEV, DEV], {}, "the same name"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_starts(fleet, stages, more, told):
    with pytest.raises(Invalid, match=told):
        fleet.launch(stages, **more)


def test_an_unattended_request_takes_a_release_that_is_old_enough_and_only_once(fleet):
    def tick():
        return fleet.launch([DEV, PROD], minReleaseAge="3d")

    aged = fleet.publish()
    assert tick() is None
    fleet.wait(3 * 86400)
    fleet.publish()
    campaign = tick()
    assert (campaign.releases, tick().id, campaign.options["drain"]) == (
        {"al2023": aged},
        campaign.id,
        {"failOnError": True},
    )
    fleet.reach(campaign, "SUCCEEDED")
    fleet.do_in("dev", "update", "web", image="latest")
    assert (tick(), fleet.images_in("dev"), fleet.images_in("prod")) == (None, ["ami-3"], ["ami-2"])


def test_a_pause_reaches_its_operations_and_so_does_the_resume(fleet):
    fleet.publish()
    campaign = fleet.launch([DEV, PROD])
    fleet.until(lambda: len(fleet.images_in("dev")) == 2)
    fleet.steer(pause_campaign, Reasoned, campaign)
    fleet.wait(3600)
    assert [one.status for one in updates(fleet)] == ["PAUSED"]
    fleet.reach(resume(fleet, campaign), "SUCCEEDED")
    assert len(updates(fleet)) == 2


@pytest.mark.parametrize("seed", range(12))
def test_a_cancel_at_any_moment_among_crashes_leaves_every_pool_on_its_old_image(fleet, seed):
    dice = random.Random(seed)
    fleet.publish()
    fleet.crashes, fleet.workflows.repeats_steps = lambda: dice.random() < 0.2, seed % 2
    campaign, began = fleet.launch([DEV, PROD]), fleet.workflows.steps
    fleet.until(lambda: fleet.workflows.steps >= began + seed * 7)
    fleet.reach(cancel(fleet, campaign, rollback=True), "CANCELLED")
    assert fleet.store.unfinished_operations() == []
    fleet.wait(120)
    assert fleet.images_in("dev") == fleet.images_in("prod") == ["ami-1"]


def test_clusters_roll_as_many_at_once_as_asked_and_each_pool_once_whatever_crashes(fleet):
    for name in "abc":
        fleet.add_cluster(name, pools=("api", "web"), env="prod")
    fleet.publish()
    dice, at_once = random.Random(1), set()
    fleet.crashes, fleet.workflows.repeats_steps = lambda: dice.random() < 0.2, True
    fleet.each_step = lambda: at_once.add(len(fleet.store.unfinished_operations()))
    fleet.reach(fleet.launch([PROD | {"concurrency": 2}]), "SUCCEEDED")
    assert (max(at_once), len(updates(fleet))) == (2, 7)


def test_a_long_campaign_moves_to_new_executions_and_a_stopped_one_pauses(fleet):
    fleet.publish()
    campaign = fleet.launch([DEV | {"soak": "2d"}, PROD])
    fleet.until(lambda: fleet.workflows.most_campaign_steps == 1000)
    fleet.wait(600)
    running = fleet.look_at(campaign)
    assert (running.executions, fleet.workflows.most_campaign_steps) == (2, 1000)
    fleet.workflows.executions[running.execution_arn].status = "ABORTED"
    recover_campaign(fleet.context, campaign.id)
    assert "ended as ABORTED" in fleet.look_at(campaign).status_message


def test_a_recall_stops_the_roll_that_is_under_way_and_a_resume_does_not_start_it_again(fleet):
    fleet.do_in("dev", "scale", "web", size=6)
    release, campaign = fleet.publish(), fleet.launch([DEV])
    fleet.until(lambda: "ami-2" in fleet.images_in("dev"))
    fleet.recall(release)
    fleet.wait(3600)
    assert "recalled by its publisher" in fleet.look_at(campaign).status_message
    assert ([one.status for one in updates(fleet)], fleet.images_in("dev").count("ami-1")) == (["PAUSED"], 6)
    resume(fleet, campaign)
    fleet.wait(600)
    assert [control.action for control in updates(fleet)[0].controls] == ["pause"]
    fleet.reach(cancel(fleet, campaign, rollback=True), "CANCELLED")
    assert fleet.images_in("dev") == ["ami-1"] * 6


def test_a_release_that_the_first_stage_runs_already_still_serves_the_rest_of_its_soak(fleet):
    fleet.publish()
    stages = [DEV | {"soak": 3600}, PROD]
    first = fleet.launch(stages, minReleaseAge=0)
    fleet.reach(first, "SOAKING")
    fleet.reach(cancel(fleet, first), "CANCELLED")
    fleet.wait(1200)
    second = fleet.launch(stages, minReleaseAge=0)
    fleet.wait(2000)
    assert (fleet.look_at(second).stages[0].status, fleet.images_in("prod")) == ("SOAKING", ["ami-1"])
    fleet.reach(second, "SUCCEEDED", seconds=1500)
    assert fleet.images_in("prod") == ["ami-2"]


def test_a_soak_does_not_end_while_the_health_of_its_pools_is_unknown(fleet):
    fleet.publish()
    campaign = fleet.launch([DEV | {"soak": 3600}, PROD])
    fleet.reach(campaign, "SOAKING")
    fleet.wait(600)
    fleet.sites["dev"].kubernetes.api.reachable = False
    observe_fleet(fleet.context)
    fleet.wait(7200)
    assert "the health of dev/web is unknown" in fleet.look_at(campaign).status_message
    assert fleet.images_in("prod") == ["ami-1"]
    fleet.sites["dev"].kubernetes.api.reachable = True
    observe_fleet(fleet.context)
    fleet.reach(campaign, "SUCCEEDED")
