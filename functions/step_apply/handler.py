"""The step that admits the children of an apply, an upgrade or a decommission."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.domain.operation.parent import TaskParent
from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.steps import run_step
from poolkeeper.services.operations.tasks import advance_tasks


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> dict[str, Any]:
    return run_step(event, lambda run: advance_tasks(run.on(TaskParent)))
