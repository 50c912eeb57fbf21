"""A plan shows all that a request sets, deletes and keeps."""

from poolkeeper.services.queries import records
from poolkeeper.services.scaling.schedules import carry_out_what_is_due, note_firing

SMALL = {"size": 1, "instanceType": "m5.large"}


def test_a_new_pools_plan_shows_every_field_that_is_set(world):
    taints = [{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]
    fields = {"ingress": ["tcp:0.0.0.0/0:22"], "taints": taints, "keyName": "ops", "tags": {"a": "b"}}
    bounds = {"enabled": True, "minSize": 1, "maxSize": 437}
    plan = world.plan("create", name="web", autoscaling=bounds, **SMALL, **fields)
    shown = {change.field: change.after for change in plan.changes}
    assert shown.items() >= (fields | {"autoscaling": bounds, "image": "ami-1"}).items()


def test_a_deletion_is_among_the_changes(world):
    world.create("web", 2)
    for plan in (world.plan("delete", "web"), world.plan("prune", name="demo", nodePools={}, prune=True)):
        assert [(change.node_pool, change.effect) for change in plan.changes] == [("web", "delete")]


def test_a_document_that_leaves_the_image_out_again_is_told_which_one_stays(world):
    world.create("pinned", 1, image="ami-2")
    world.create("usual", 1)
    plan = world.plan("apply", name="demo", nodePools={"pinned": SMALL, "usual": SMALL})
    [warning] = plan.warnings
    assert (plan.changes, warning.code, "pinned keeps image ami-2" in warning.message) == ([], "ImageKept", True)


def test_a_pool_that_was_not_rolled_tells_the_image_that_its_nodes_run(world):
    def images():
        pool = records.get_pool(world.context, "demo", "web")
        return pool.image, pool.last_rolled_image

    world.create("web", 1)
    world.do("update", "web", image="ami-2", options={"roll": False})
    assert images() == ("ami-2", "ami-1")
    world.do("update", "web", image="ami-2")
    assert images() == ("ami-2", None)


def test_an_apply_leaves_a_size_that_a_schedule_has_restored(world):
    sizes = {"sale": 6, "night": 1, "morning": "previous"}
    schedules = [{"name": name, "cron": f"0 {at} * * *", "size": sizes[name]} for at, name in enumerate(sizes)]
    pool = {"size": 3, "instanceType": "m5.large", "schedules": schedules}
    world.create("web", **pool)
    for at, name in enumerate(sizes):
        note_firing(world.context, world.store.pool("demo", "web"), name, f"2099-01-01T0{at}:00:00Z")
        carry_out_what_is_due(world.context, world.store.pool("demo", "web"))
        world.wait(1800)
    assert len(world.names()) == 6
    assert world.plan("apply", name="demo", nodePools={"web": pool}).changes == []


def test_an_apply_leaves_the_size_that_a_schedule_has_set_unless_it_names_another(world):
    pool = SMALL | {"schedules": [{"name": "night", "cron": "0 20 * * *", "size": 0}]}

    def apply(**fields):
        world.do("apply", name="demo", nodePools={"web": pool | fields})
        return world.pool().size

    apply()
    note_firing(world.context, world.store.pool("demo", "web"), "night", "2099-07-06T20:00:00Z")
    carry_out_what_is_due(world.context, world.store.pool("demo", "web"))
    world.until(lambda: (world.pool().size, world.pool().status) == (0, "READY"))
    assert (apply(tags={"team": "shop"}), apply(size=2)) == (0, 2)
