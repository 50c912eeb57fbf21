"""The one place where a function's environment becomes a context."""

import os
from functools import cache

import boto3

from poolkeeper.services.context import Context
from poolkeeper.services.settings import Settings


@cache
def wiring() -> Context:
    given = {name: text for name in Settings.model_fields if (text := os.environ.get(name.upper()))}
    return Context(Settings.model_validate(given), boto3.Session())
