"""An EFA pool's interfaces fit the network cards of its instance types, as EC2 describes them."""

from dataclasses import replace

from moto.ec2.models.instance_types import INSTANCE_TYPES

from poolkeeper.aws.catalog import _instance_type
from poolkeeper.stacks.launch import launch_data
from poolkeeper_sandbox.compute.calls import AwsError
from poolkeeper_sandbox.compute.ec2.instance_types import check_network_cards, instance_type
from tests.support.samples import OWN_HOME, ZONES, FakeCatalog, refusals, resolved

WITH_EFA = [name for name, facts in INSTANCE_TYPES.items() if facts["NetworkInfo"].get("EfaSupported")]
# The image is beside the point here, so every type is made to boot the same one.
PLAIN = {"architecture": "x86_64", "accelerator": "standard"}
CATALOG = FakeCatalog(types=[replace(_instance_type(INSTANCE_TYPES[name], set(ZONES)), **PLAIN) for name in WITH_EFA])
EFA = {"size": 1, "efa": True, "availabilityZones": [ZONES[0]]}


def pool_of(*types):
    return resolved(EFA | {"instanceTypes": list(types)}, catalog=CATALOG).spec


def interfaces(pool):
    return launch_data(pool, OWN_HOME)["NetworkInterfaces"]


def layout(pool):
    return [(one["NetworkCardIndex"], one["DeviceIndex"], one["InterfaceType"]) for one in interfaces(pool)]


def test_ec2_accepts_the_interfaces_of_every_type_and_they_are_all_the_efas_that_it_has():
    wrong = {}
    for name in WITH_EFA:
        pool, recorded = pool_of(name), instance_type(name)
        try:
            check_network_cards(interfaces(pool), recorded)
        except AwsError as error:
            wrong[name] = str(error)
        assert sum(kind != "interface" for _, _, kind in layout(pool)) == recorded.efa_interfaces, name
    assert (wrong, len(WITH_EFA) > 100) == ({}, True)


def test_a_first_card_without_efa_gets_an_ordinary_interface():
    assert layout(pool_of("p6-b300.48xlarge")) == [(0, 0, "interface"), *((card, 1, "efa") for card in range(1, 17))]


def test_several_types_get_what_all_their_cards_take():
    pool = pool_of("p6-b300.48xlarge", "p5en.48xlarge")
    assert layout(pool) == [(0, 0, "interface"), *((card, 1, "efa") for card in range(1, 16))]
    assert pool.devices["vpc.amazonaws.com/efa"] == 15


def test_types_that_have_efa_on_no_common_card_are_refused():
    [refusal] = refusals(
        EFA | {"instanceType": None, "instanceTypes": ["p6-b300.48xlarge", "c5n.18xlarge"]}, catalog=CATALOG
    )
    assert refusal.startswith("efa: p6-b300.48xlarge, c5n.18xlarge have EFA on different network cards")


def test_a_stored_pool_keeps_its_interfaces_until_its_next_roll():
    stored = pool_of("hpc6id.32xlarge").model_copy(update={"network_interfaces": None})
    edited = resolved({"labels": {"a": "b"}}, stored, catalog=CATALOG).spec
    assert (edited.config_hash, layout(edited)) == (stored.config_hash, [(0, 0, "efa"), (1, 1, "efa")])
    assert layout(resolved({"volumeSize": 99}, stored, catalog=CATALOG).spec) == [(0, 0, "efa"), (1, 0, "efa")]
