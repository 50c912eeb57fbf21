"""Running a step for a state machine, which tells errors apart by their names."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from poolkeeper.aws.errors import is_retryable
from poolkeeper.domain import limits
from poolkeeper.domain.errors import OperationFailed, Refusal, Superseded, Transient, Unavailable
from poolkeeper.domain.sizes import clipped
from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.wiring import wiring
from poolkeeper.services.execution.run import Job, StepFunction, take_step


class RequestRefused(Exception):
    """Its message is the problem, as JSON."""


@contextmanager
def named_errors() -> Iterator[None]:
    try:
        yield
    except (Transient, OperationFailed, Superseded, Unavailable) as error:
        error.args = (clipped(str(error), limits.STEP_BYTES),)
        raise
    except Refusal as refusal:
        raise RequestRefused(json.dumps(refusal.problem(limits.STEP_BYTES).wire())) from None
    except Exception as error:
        if is_retryable(error):
            raise Transient(clipped(str(error), limits.STEP_BYTES)) from error
        logger.exception("The step failed")
        raise OperationFailed(clipped(str(error), limits.STEP_BYTES) or type(error).__name__) from error


def run_step(event: dict[str, Any], step: StepFunction, even_if_finished: bool = False) -> dict[str, Any]:
    job = Job.model_validate(event["job"])
    logger.append_keys(cluster=job.cluster, operation_id=job.operation_id)
    wiring().acting_for(job.operation_id)
    with named_errors():
        outcome = take_step(wiring(), job, step, even_if_finished)
    return outcome.wire() if outcome else {}
