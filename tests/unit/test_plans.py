import pytest

from poolkeeper.domain.cluster.records import status_of
from poolkeeper.domain.names import group_name
from poolkeeper.domain.parsing import parse
from poolkeeper.domain.plan.plan import EFFECTS, changes_between, names_a_roll_field, without_live_size
from poolkeeper.domain.pool.requests import PoolRequest
from poolkeeper.domain.pool.spec import PoolConfig
from tests.support.samples import ZONES, spec


def test_every_field_that_can_change_has_an_effect():
    assert {field.alias for field in PoolConfig.model_fields.values()} - {"name", "kind"} == {
        name.partition(".")[0] for name in EFFECTS
    }


@pytest.mark.parametrize(
    ("change", "effects"),
    [
        ({}, set()),
        ({"tags": {"a": "b"}, "labels": {"a": "b"}, "size": 5, "defaultOptions": {"maxSurge": 2}}, {"in-place"}),
        ({"image": "ami-2"}, {"roll"}),
        ({"instanceType": "c5.large"}, {"roll"}),
        ({"volumeSize": 60}, {"roll"}),
        ({"volumeType": "gp2"}, {"roll"}),
        ({"volumeEncryption": {"enabled": False}}, {"roll"}),
        ({"securityGroups": ["sg-1"]}, {"roll"}),
        ({"taints": [{"key": "a", "effect": "NoExecute"}]}, {"roll"}),
        ({"capacityType": "spot"}, {"replace"}),
        ({"availabilityZones": [ZONES[0]]}, {"replace"}),
    ],
)
def test_only_a_roll_class_field_makes_nodes_outdated(change, effects):
    before = spec()
    after = spec(before, **change)
    assert {found.effect for found in changes_between(before, after)} == effects
    assert (before.config_hash != after.config_hash) == (effects == {"roll"})
    assert after.with_nodes_of(before).config_hash == before.config_hash


def test_a_second_instance_type_needs_another_kind_of_group():
    [change] = changes_between(spec(), spec(spec(), instanceTypes=["m5.large", "c5.large"]))
    assert change.effect == "replace"


def test_the_hash_that_users_instances_carry_never_changes():
    assert spec().config_hash == "v1-ddd8e42a49f0130c"


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"image": "ami-1"}, True),
        ({"instanceType": "m5.large"}, True),
        ({"image": "", "volumeSize": 0}, False),
        ({"tags": {}}, False),
    ],
)
def test_naming_a_roll_class_field_asks_for_a_roll(body, named):
    assert names_a_roll_field(parse(PoolRequest, body)) is named


def test_a_plans_id_does_not_cover_the_autoscalers_size():
    elastic = spec(autoscaling={"enabled": True, "minSize": 1, "maxSize": 9})
    assert without_live_size(elastic) == without_live_size(elastic.holding(7))


def test_different_clusters_and_pools_never_share_a_stack_name():
    pairs = [("a-b", "c"), ("a", "b-c"), ("a", "b_c"), ("a", "b.c"), ("x" * 63, "y" * 63), ("x" * 63, "y" * 62 + "z")]
    names = {group_name(cluster, pool, "operation") for cluster, pool in pairs}
    assert len(names) == len(pairs)
    assert all(len(name) <= 128 and name.replace("-", "").isalnum() for name in names)


@pytest.mark.parametrize(
    ("status", "stack_statuses"),
    {
        "CREATING": ["CREATE_IN_PROGRESS"],
        "DELETING": ["DELETE_IN_PROGRESS"],
        "DELETED": ["DELETE_COMPLETE"],
        "ERROR": ["ROLLBACK_COMPLETE", "CREATE_FAILED", "DELETE_FAILED", "UPDATE_ROLLBACK_FAILED"],
        "READY": ["CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE", "IMPORT_ROLLBACK_COMPLETE"],
        "UPDATING": ["UPDATE_IN_PROGRESS", "ROLLBACK_IN_PROGRESS", "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"],
        "UNKNOWN": ["", "NEW_KIND"],
    }.items(),
)
def test_a_stacks_status_gives_the_pools(status, stack_statuses):
    assert set(map(status_of, stack_statuses)) == {status}
