"""Running a step for a state machine, which tells errors apart by their names."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from poolkeeper.aws.errors import is_retryable
from poolkeeper.domain.errors import OperationFailed, Refusal, Superseded, Transient, Unavailable
from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.wiring import wiring
from poolkeeper.services.execution.run import Job, StepFunction, take_step


class RequestRefused(Exception):
    """Its message is the problem, as JSON."""


@contextmanager
def named_errors() -> Iterator[None]:
    try:
        yield
    except (Transient, OperationFailed, Superseded, Unavailable):
        raise
    except Refusal as refusal:
        problem = refusal.problem()
        problem.violations = problem.violations and problem.violations[:40]  # a cause ends at 32 KiB
        raise RequestRefused(json.dumps(problem.wire())) from None
    except Exception as error:
        if is_retryable(error):
            raise Transient(str(error)) from error
        logger.exception("The step failed")
        raise OperationFailed(str(error) or type(error).__name__) from error


def run_step(event: dict[str, Any], step: StepFunction, even_if_finished: bool = False) -> dict[str, Any]:
    job = Job.model_validate(event["job"])
    logger.append_keys(cluster=job.cluster, operation_id=job.operation_id)
    wiring().acting_for(job.operation_id)
    with named_errors():
        outcome = take_step(wiring(), job, step, even_if_finished)
    return outcome.wire() if outcome else {}
