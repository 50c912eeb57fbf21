"""Structured logs, and metrics as log lines. Events are never logged whole, as they hold users' text."""

import logging
import os
from collections.abc import Mapping

from aws_lambda_powertools import Logger
from aws_lambda_powertools.logging.utils import copy_config_to_registered_loggers
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

logger = Logger(service="poolkeeper-function")
# The core logs through the standard library, and comes out in the same format.
copy_config_to_registered_loggers(logger, include={logging.getLogger("poolkeeper").name})


def record_metrics(measures: Mapping[str, float]) -> None:
    """Writes a log line that CloudWatch reads as metrics, which costs no call and no permission."""
    if not measures:
        return
    metrics = EphemeralMetrics(namespace="Poolkeeper")
    metrics.add_dimension("Deployment", os.environ["DEPLOYMENT"])
    for name, value in measures.items():
        metrics.add_metric(name, MetricUnit.Seconds if name.endswith("Seconds") else MetricUnit.Count, value)
    metrics.flush_metrics()
