"""Races too narrow to hit from outside, staged one at a time."""

from datetime import UTC, datetime

import pytest

from poolkeeper.aws.cloudformation import ChangeSet, StackEvent
from poolkeeper.domain.cluster.records import Pool, StackRef
from poolkeeper.domain.errors import Invalid, OperationFailed, Superseded, WriteConflict
from poolkeeper.domain.operation.operation import Abort, Child
from poolkeeper.domain.operation.parent import Batch
from poolkeeper.services.clusters.registration import forget_cluster
from poolkeeper.services.execution.control import Keyed, cancel_operation
from poolkeeper.services.execution.converge import StackWork, await_stack
from poolkeeper.services.execution.run import Job, Run
from poolkeeper.services.operations.children import advance_batch, park
from poolkeeper.services.operations.failure import record_failure
from poolkeeper.services.triggers.stack_events import on_stack_change
from poolkeeper.services.triggers.sweep import sweep
from tests.fakes.account import FakeStack
from tests.fakes.workflows import Execution
from tests.fakes.world import World
from tests.support.samples import operation, spec

TIMES = dict.fromkeys(["created_at", "updated_at"], datetime(2026, 1, 1, tzinfo=UTC))
TEMPLATE = {"Resources": {}}


STACK_ID = "arn:aws:cloudformation:eu-west-1:111122223333:stack/group/new"


@pytest.fixture
def context():
    context = World().context
    context.store.commit(also=[context.store.own_stack(context.store.cluster("demo"), "group", "web")])
    context.woken, context.stacks = [], context.account.stacks
    context.workflows.wake = context.woken.append
    context.stack = context.stacks.by_id[STACK_ID] = FakeStack(STACK_ID, "group", {}, "UPDATE_COMPLETE")
    return context


def after_next_describe(context, interruption):
    def describe(name_or_id):
        del context.stacks.describe
        found = context.stacks.describe(name_or_id)
        interruption()
        return found

    context.stacks.describe = describe


def happened(context, status):
    """The stack's events tell of the change that was proposed."""
    token = context.stack.change_sets.popitem()[0]
    context.stack.events.append(StackEvent(TIMES["created_at"], "group", status, "Group: no", token, of_stack=True))


def execution_is(context, arn, status):
    context.workflows.executions[arn] = Execution(None, 0, status)


def add_pool(context, held_by=None):
    ref = StackRef(name="group", id=STACK_ID)
    context.store.commit(Pool(cluster="demo", spec=spec(), stack=ref, status="READY", operation_id=held_by, **TIMES))


@pytest.fixture
def step(context):
    """Begins a step of a running update."""
    running = operation(spec(), spec(image="ami-2"), roll=True)
    running.status, running.work.stacks[0].id = "RUNNING", STACK_ID
    context.store.commit(running)
    add_pool(context, held_by=running.id)
    job = Job(cluster="demo", operation_id=running.id, execution=running.execution_arn)
    return lambda: Run.of(context, job)


def converge(step):
    run = step()
    return StackWork(run, run.operation.work.stacks[0], "deploy").converge(TEMPLATE)


def test_a_waiter_whose_event_came_early_wakes_itself(context, step):
    await_stack(step(), STACK_ID, "token")
    assert context.woken == ["token"]


def test_an_event_just_after_the_waiters_look_finds_its_token(context, step):
    def stack_settles():
        context.stack.status = "UPDATE_COMPLETE"
        on_stack_change(context, STACK_ID)

    context.stack.status = "UPDATE_IN_PROGRESS"
    after_next_describe(context, stack_settles)
    await_stack(step(), STACK_ID, "token")
    assert context.woken == ["token"]


def test_a_token_that_a_retry_stores_survives_a_slow_event_handler(context, step):
    await_stack(step(), "not there yet", "first")
    after_next_describe(context, lambda: await_stack(step(), "not there yet", "second"))
    on_stack_change(context, STACK_ID)
    assert (context.woken, step().operation.task_token) == (["second"], "second")


def test_a_late_event_of_another_stack_with_the_same_name_changes_nothing(context):
    add_pool(context)
    older = STACK_ID.replace("/new", "/old")
    context.stacks.by_id = {older: FakeStack(older, "group", {}, "DELETE_COMPLETE"), **context.stacks.by_id}
    for stack_id in (older, STACK_ID):
        on_stack_change(context, stack_id)
        assert context.store.pool("demo", "web").status == "READY"


def test_an_older_read_of_a_stack_cannot_overwrite_a_newer_one(context):
    def newer_handler():
        context.stack.status = "DELETE_COMPLETE"
        on_stack_change(context, STACK_ID)

    add_pool(context)
    context.stack.status = "DELETE_IN_PROGRESS"
    after_next_describe(context, newer_handler)
    with pytest.raises(WriteConflict):
        on_stack_change(context, STACK_ID)
    assert context.store.pool("demo", "web").status == "DELETED"


def test_an_earlier_update_complete_is_not_taken_for_ours_and_a_retry_asks_the_same(context, step):
    context.stacks.change_set = lambda stack_id, name: None  # CloudFormation does not show it yet.
    assert converge(step) and converge(step)
    assert len(context.stack.change_sets) == 1


def test_a_template_that_is_in_place_waits_for_no_event(context, step):
    context.stack.template = TEMPLATE
    assert (converge(step), context.stack.change_sets) == (None, {})


@pytest.mark.parametrize("deployed", [{}, TEMPLATE])
def test_a_description_that_lags_behind_our_update_decides_nothing(context, step, deployed):
    converge(step)
    happened(context, "UPDATE_IN_PROGRESS")
    context.stack.template = deployed
    assert converge(step).next == "working"


def test_our_update_that_rolled_back_is_a_failure_and_is_not_made_again(context, step):
    converge(step)
    happened(context, "UPDATE_ROLLBACK_COMPLETE")
    context.stack.status = "UPDATE_ROLLBACK_COMPLETE"
    with pytest.raises(OperationFailed, match="UPDATE_ROLLBACK_COMPLETE: Group: no"):
        converge(step)


def test_a_change_set_that_would_replace_the_group_is_never_executed(context, step):
    discarded = []
    context.stacks.change_set = lambda *_: ChangeSet("CREATE_COMPLETE", "AVAILABLE", "", destroys=["Group"])
    context.stacks.discard = lambda stack_id, name: discarded.append(stack_id)
    with pytest.raises(OperationFailed, match="would replace or remove Group"):
        converge(step)
    assert (discarded, context.stack.status) == ([STACK_ID], "UPDATE_COMPLETE")


def test_after_a_takeover_the_old_execution_and_its_functions_can_change_nothing(context, step):
    zombie = step()
    execution_is(context, zombie.operation.execution_arn, "ABORTED")
    sweep(context)
    taken = context.store.operation("demo", zombie.operation.id)
    assert list(context.workflows.executions) == [zombie.operation.execution_arn, taken.execution_arn]
    assert taken.not_before > zombie.now + 30

    zombie.operation.status_message = "late"
    for act in (zombie.save, zombie.recheck):
        with pytest.raises(WriteConflict):
            act()
    with pytest.raises(Superseded):
        step()


def test_a_failure_that_is_recorded_twice_turns_the_operation_once(step):
    for _ in range(2):
        record_failure(step(), "OperationFailed", "no", caught_at="noon")
    assert (step().operation.work.direction, step().operation.gave_up) == ("rollback", False)


def test_a_retried_cancel_is_not_taken_for_a_second_one(context, step):
    cancel_operation(context, "demo", step().operation.id, True, "test", key=Keyed("once", "{}"))
    cleaning_up = step()
    cleaning_up.pause("for now")
    cleaning_up.save()
    assert (
        cancel_operation(context, "demo", step().operation.id, True, "test", key=Keyed("once", "{}")).cleanup == "full"
    )
    assert (
        cancel_operation(context, "demo", step().operation.id, True, "test", key=Keyed("twice", "{}")).cleanup
        == "marks-only"
    )
    with pytest.raises(Invalid, match="another request"):
        cancel_operation(context, "demo", step().operation.id, False, "test", key=Keyed("once", "other"))


def test_a_cancelled_batch_lets_a_pool_finish_that_commits_just_then(context, step):
    child = step().operation
    entry = Child(id=child.id, node_pool="web", status="RUNNING")
    parent = Batch(**dict(child) | {"id": "1" * 26, "version": 0, "node_pool": None, "children": [entry]})
    parent.turn_back(Abort(status="CANCELLED", message=""), False, 0)
    context.store.commit(parent)

    def read_then_commit(*key):
        del context.require_operation
        stale, committing = context.require_operation(*key), step()
        committing.operation.work.committed = True
        committing.save()
        return stale

    context.require_operation = read_then_commit
    assert advance_batch(Run(context, parent)).next == "waiting"
    assert step().operation.abort is None


def test_the_sweeper_repeats_a_wake_up_that_was_lost(context, step):
    paused = step()
    paused.pause("for now")
    park(paused, "token")
    cancel_operation(context, "demo", paused.operation.id, False, "test")
    context.woken.clear()
    execution_is(context, paused.operation.execution_arn, "RUNNING")
    sweep(context)
    assert context.woken == ["token"]


def test_no_pool_is_admitted_into_a_cluster_that_was_forgotten_meanwhile(context):
    forget_cluster(context, "demo")
    pool = Pool(cluster="demo", spec=spec(), status="CREATING", **TIMES)
    with pytest.raises(WriteConflict):
        context.store.commit(pool, also=[context.store.still_registered("demo")])


def test_a_sweep_reads_what_is_in_flight_and_only_a_few_pools_at_rest(context):
    pools = [
        Pool(
            cluster="demo",
            spec=spec().model_copy(update={"name": f"p{n}"}),
            stack=StackRef(name="group", id=STACK_ID),
            status="READY",
            **TIMES,
        )
        for n in range(12)
    ]
    context.store.commit(*pools)
    seen = []
    for _ in range(3):
        sweep(context)
        seen.append(sum(pool.stack_status is not None for pool in context.store.pools("demo", None, 100).found))
    assert seen == [5, 10, 12]


def test_a_lowered_desired_size_that_ends_our_booting_node_does_not_shrink_the_pool(world):
    world.create("web", 2, autoscaling={"enabled": True, "minSize": 1, "maxSize": 10})
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: world.events(roll, "Launched"))
    [booting] = world.read(roll).journal.joining
    world.groups.end(booting, hook=False)
    world.group("web").desired = 2
    world.finish(roll)
    assert world.images("web") == ["ami-2"] * 2
