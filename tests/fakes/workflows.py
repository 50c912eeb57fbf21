"""Step Functions. Each generator follows one state machine, and yields how long it waits."""

from dataclasses import dataclass
from functools import partial
from itertools import count

from poolkeeper.domain.errors import OperationFailed, Superseded, Transient
from poolkeeper.domain.operation.cluster import ClusterTask
from poolkeeper.domain.operation.parent import Batch, TaskParent
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.services.execution.converge import await_stack
from poolkeeper.services.execution.run import take_step
from poolkeeper.services.fleet.campaign_steps import take_campaign_step
from poolkeeper.services.operations.begin import Start, begin
from poolkeeper.services.operations.children import advance_batch, park
from poolkeeper.services.operations.failure import record_failure
from poolkeeper.services.operations.finish import finish, move_nodes_or_finish
from poolkeeper.services.operations.stacks import advance_stack
from poolkeeper.services.operations.tasks import advance_cluster_task, advance_tasks

_DAY, _RETRIES = 86400, 40


class Crash(BaseException):
    """The function dies, and its state machine runs the step again."""


@dataclass
class Execution:
    steps: object
    due: float
    status: str = "RUNNING"
    token: str | None = None


class FakeWorkflows:
    def __init__(self, context):
        self._context, self._clock = context, context.clock
        self.executions, self._running = {}, []
        self.repeats_steps = False  # Each step dies once after it has done all its work.
        self.in_step = False
        self.steps = self.most_campaign_steps = 0

    def start(self, arn, cluster, operation_id):
        if arn not in self.executions:
            self._add(arn, self._operation(arn, cluster, operation_id))

    def start_campaign(self, arn, campaign_id):
        if arn not in self.executions:
            self._add(arn, self._campaign(arn, campaign_id))

    def status(self, arn):
        return self.executions[arn].status if arn in self.executions else None

    def wake(self, token):
        for execution in self.executions.values():
            if token and execution.token == token:
                execution.due, execution.token = self._clock.now(), None

    def next_due(self):
        self._running = [execution for execution in self._running if execution.status == "RUNNING"]
        return min(self._running, key=lambda execution: execution.due, default=None)

    def advance(self, execution):
        try:
            execution.due = next(execution.steps) + self._clock.now()
        except StopIteration:
            execution.status = "SUCCEEDED"
        except (OperationFailed, Superseded):
            execution.status = "FAILED"

    def _add(self, arn, steps):
        self.executions[arn] = Execution(steps, self._clock.now())
        self._running.append(self.executions[arn])

    def _operation(self, arn, cluster, operation_id):
        given = {"cluster": cluster, "operationId": operation_id}
        start = Start(action="update", execution=arn, started_at=self._clock.timestamp(), input=given)
        beginning = yield from self._retried(lambda: begin(self._context, start))
        job = beginning.job
        yield beginning.seconds
        while True:
            try:
                if beginning.type == "create-many":
                    return (yield from self._parent(job, lambda run: advance_batch(run.on(Batch))))
                if "apply-cluster" in arn:
                    return (yield from self._parent(job, lambda run: advance_tasks(run.on(TaskParent))))
                if "run-chore" in arn:
                    return (yield from self._cluster_task(job))
                return (yield from self._pool(job, deploys=not (beginning.aside or beginning.type == "delete")))
            except (OperationFailed, Transient) as error:
                caught = {"error": type(error).__name__, "cause": str(error), "caught_at": str(self.steps)}
                if (yield from self._task(job, partial(record_failure, **caught))).next != "turned":
                    raise OperationFailed from error

    def _campaign(self, arn, campaign_id):
        for steps in count():
            self.most_campaign_steps = max(self.most_campaign_steps, steps)
            for _ in range(1 + self.repeats_steps):
                outcome = yield from self._retried(partial(take_campaign_step, self._context, campaign_id, arn, steps))
            if outcome.next != "working":
                return
            yield outcome.seconds

    def _pool(self, job, deploys):
        outcome = "turned"
        while outcome != "finished":
            if deploys and outcome == "turned":
                yield from self._stack(job, "deploy")
            if (outcome := (yield from self._nodes(job))) == "done":
                yield from self._stack(job, "settle")
                outcome = (yield from self._task(job, finish, even_if_finished=True)).next

    def _parent(self, job, step):
        while (outcome := (yield from self._task(job, step))).next != "done":
            if outcome.next == "working":
                yield outcome.seconds
            else:
                yield from self._sleep(job, park, _DAY)
        yield from self._task(job, finish, even_if_finished=True)

    def _cluster_task(self, job):
        yield from self._until_done(job, lambda run: advance_cluster_task(run.on(ClusterTask)))
        yield from self._task(job, finish, even_if_finished=True)

    def _stack(self, job, purpose):
        return self._until_done(job, partial(advance_stack, purpose=purpose))

    def _until_done(self, job, step):
        while (outcome := (yield from self._task(job, step))).next != "done":
            if outcome.next == "waiting":
                wait = partial(await_stack, stack_name_or_id=outcome.stack)
                yield from self._sleep(job, wait, outcome.seconds)
            else:
                yield outcome.seconds

    def _nodes(self, job):
        while True:
            outcome = yield from self._task(job, lambda run: move_nodes_or_finish(run.on(PoolOperation)))
            if outcome.next == "paused":
                yield from self._sleep(job, park, _DAY)
            elif outcome.next == "working":
                yield outcome.seconds
            else:
                return outcome.next

    def _sleep(self, job, store_token, seconds):
        execution = self.executions[job.execution]
        execution.token = token = f"token-{self.steps}"
        yield from self._task(job, partial(store_token, token=token))
        yield seconds if execution.token else 0

    def _task(self, job, step, even_if_finished=False):
        for _ in range(1 + self.repeats_steps):
            outcome = yield from self._retried(partial(take_step, self._context, job, step, even_if_finished))
        return outcome

    def _retried(self, call):
        failures = 0
        while True:
            self.steps += 1
            self._clock.sleep(0.1)
            self.in_step = True
            try:
                return call()
            except Crash:
                pass
            except Transient:
                if (failures := failures + 1) > _RETRIES:
                    raise
            finally:
                self.in_step = False
            yield min(30, 1.5**failures)
