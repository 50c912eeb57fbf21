"""The fleet-wide stop."""

from poolkeeper.services.execution.fleet_pause import describe_fleet, pause_fleet, resume_fleet


def motions(fleet):
    return {operation.node_pool: operation.motion for operation in fleet.operations}


def test_a_paused_fleet_moves_no_node_until_it_is_resumed_or_one_operation_is_let_through(world):
    world.create("web", 2)
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: world.events(roll, "Retiring"))
    pause_fleet(world.context, "on-call")
    assert "on-call" in world.finish(roll, "PAUSED").status_message
    fleet = describe_fleet(world.context)
    assert (fleet.paused, fleet.paused_by, motions(fleet)) == (True, "on-call", {"web": "held"})
    machines = {machine.name for machine in world.groups.live()}

    later, urgent, unwanted = (
        world.start("create", name=name, size=1, instanceType="m5.large") for name in ("later", "urgent", "unwanted")
    )
    for operation in (later, urgent, unwanted):
        assert "whole fleet" in world.finish(operation, "PAUSED").status_message
    world.wait(3600)
    assert {machine.name for machine in world.groups.live()} == machines

    world.finish(world.resume(urgent))
    world.finish(world.cancel(unwanted), "CANCELLED")
    assert world.events(urgent, "FleetPauseOverridden")
    world.pause(roll)
    assert motions(describe_fleet(world.context)) == {"web": "paused", "later": "held"}

    fleet = resume_fleet(world.context, "on-call")
    assert (fleet.paused, motions(fleet)) == (False, {"web": "paused", "later": "running"})
    world.finish(later)
    world.finish(world.resume(roll))
    world.assert_tidy("web", 2)
