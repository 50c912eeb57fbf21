"""The step of a registration that installs our ClusterRole. No other function may borrow cluster admin."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.domain.operation.cluster import Registration
from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.steps import run_step
from poolkeeper.services.clusters.access import secure_access


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> dict[str, Any]:
    return run_step(event, lambda run: secure_access(run.on(Registration)))
