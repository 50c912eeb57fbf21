"""A pinned image can be withdrawn while its pool lives on, as AWS's Windows images are after four months."""

from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.pool.requests import ClusterDefaults
from poolkeeper.services.documents.planner import needs_new_image
from tests.support.samples import FakeCatalog, resolved, spec
from tests.support.samples import image as sample_image

SMALL = {"size": 1, "instanceType": "m5.large"}


def published(world, image_id, days_ago, public=True):
    catalog, facts = (
        world.aws.catalog(),
        {"created_at": world.clock.timestamp() - timedelta(days_ago), "public": public},
    )
    catalog.images = tuple(replace(image, **facts) if image.id == image_id else image for image in catalog.images)


def without(image_id):
    return FakeCatalog(images=tuple(image for image in FakeCatalog().images if image.id != image_id))


def upgrade(pool):
    """Whether an upgrade of the cluster rolls the pool, once its image is gone, and the blockers of the plan."""
    cluster = SimpleNamespace(defaults=ClusterDefaults(), region="eu-west-1")
    planner = SimpleNamespace(catalog=without(pool.image), cluster=cluster)
    planning = SimpleNamespace(planner=planner, warnings=[], blockers=[])
    return needs_new_image(planning, pool, None, "1.35", upgrading=True), [one.message for one in planning.blockers]


@pytest.mark.parametrize(
    ("family", "image", "days", "public", "warned"),
    [
        ("windows2022", "ami-d", 89, True, False),
        ("windows2022", "ami-d", 90, True, True),
        ("windows2022", "ami-d", 200, False, False),
        ("al2023", "ami-1", 200, True, False),
    ],
)
def test_a_public_windows_image_is_warned_of_from_90_days(world, family, image, days, public, warned):
    published(world, image, days, public)
    plan = world.plan("create", name="web", size=1, instanceType="m5.large", imageFamily=family)
    told = [warning.message for warning in plan.warnings if warning.code == "ImageExpiring"]
    assert [f"{days} days old" in message and "image: latest" in message for message in told] == [True] * warned


def test_a_document_that_changes_nothing_is_warned_too(world):
    world.create("web", 1)
    world.aws.catalog().images = without("ami-1").images
    plan = world.plan("apply", name="demo", nodePools={"web": SMALL})
    assert (plan.changes, [warning.code for warning in plan.warnings]) == ([], ["NoNodeCanLaunch"])


def test_a_document_rolls_a_pool_whose_image_is_behind_and_gone(world):
    catalog = world.aws.catalog()
    catalog.images += (sample_image("ami-133", version="1.33"),)
    world.create("web", 1, image="ami-133")
    catalog.images = FakeCatalog().images
    plan = world.plan("apply", name="demo", version="1.34", nodePools={"web": SMALL})
    assert [(change.field, change.after, change.effect) for change in plan.changes] == [("image", "ami-1", "roll")]


def test_the_refusal_and_the_warning_name_the_remedy(world):
    world.create("web", 1)
    world.aws.catalog().images = without("ami-1").images
    [warning] = world.plan("update", "web", labels={"team": "new"}).warnings
    assert "image: latest" in warning.message
    with pytest.raises(Invalid, match="image: latest"):
        world.start("update", "web", volumeSize=99)


def test_an_upgrade_rolls_a_pool_whose_image_is_gone_even_after_an_edit():
    edited = resolved({"labels": {"a": "b"}}, spec(imageFamily="windows2022"), catalog=without("ami-d")).spec
    assert upgrade(edited) == (True, [])


def test_an_upgrade_does_not_replace_a_vanished_image_that_may_have_been_a_custom_one():
    rolls, [blocker] = upgrade(spec(image="ami-e"))
    assert not rolls
    assert "ami-e, which no longer exists" in blocker and "image: latest" in blocker


def test_a_stored_pool_records_its_image_at_its_next_edit_without_a_roll():
    stored = spec().model_copy(update={"image_kubernetes_version": None, "image_created_at": None})
    edited = spec(stored, labels={"a": "b"})
    assert (edited.image_kubernetes_version, edited.config_hash) == ("1.34", stored.config_hash)
    assert edited.image_created_at == FakeCatalog().image("ami-1").created_at


def test_a_rollback_takes_the_record_back_with_the_image():
    assert spec().with_nodes_of(spec(image="ami-e")).image_kubernetes_version is None
