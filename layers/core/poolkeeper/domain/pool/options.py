"""Options of anything that retires nodes: as a request gives them, and with every default filled in."""

import math
import re
from functools import reduce
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator

from poolkeeper.domain import limits
from poolkeeper.domain.model import Input, Model, like
from poolkeeper.domain.selectors import parse_selector


def _amount(value: object) -> int | str:
    if type(value) is int and 0 <= value <= limits.NODES_PER_POOL:
        return value
    if isinstance(value, str) and re.fullmatch(r"(100|[0-9]{1,2})%", value):
        return value
    raise ValueError(f"must be a number from 0 to {limits.NODES_PER_POOL}, or a percentage such as '10%'")


def _selector(text: str) -> str:
    parse_selector(text)
    return text


Amount = Annotated[int | str, PlainValidator(_amount, json_schema_input_type=int | str)]
Seconds = Annotated[int, Field(ge=0, le=limits.SECONDS)]
Alarms = Annotated[list[Annotated[str, Field(min_length=1, max_length=255)]], Field(max_length=limits.ALARMS)]

SuccessorFirst = Literal["last", "always", "never"]
HookPoint = Literal["node-ready", "before-drain", "after-drain"]
HookResult = Literal["continue", "abort"]
Harm = Literal["PodsWouldNotFit", "NotCarriedOver", "DataLoss"]


class DrainInput(Input):
    timeout: Seconds | None = None
    fail_on_error: bool | None = None
    force: bool | None = None
    pod_selector: Annotated[str, Field(max_length=1000), AfterValidator(_selector)] | None = None
    wait_for_jobs: bool | None = None
    job_timeout: Seconds | None = None
    successor_first: SuccessorFirst | None = None


class HealthInput(Input):
    soak: Seconds | None = None
    timeout: Seconds | None = None
    alarms: Alarms | None = None
    gates: Alarms | None = None


class Hook(Input):
    name: Annotated[str, like("[a-z0-9][a-z0-9-]{0,62}", "switchover")]
    at: HookPoint
    timeout: Annotated[int, Field(ge=1, le=limits.SECONDS)] = Field(900, description="Then the operation pauses")


def _distinct(hooks: list[Hook]) -> list[Hook]:
    if len({(hook.name, hook.at) for hook in hooks}) < len(hooks):
        raise ValueError("two hooks at one point have the same name")
    return hooks


class OptionsInput(Input):
    max_surge: Amount | None = None
    max_unavailable: Amount | None = None
    max_batch_size: Annotated[int, Field(ge=0, le=limits.NODES_PER_POOL)] | None = None
    drain: DrainInput | None = None
    join_timeout: Seconds | None = None
    health: HealthInput | None = None
    on_failure: Literal["rollback", "pause"] | None = None
    roll: bool | None = None
    hooks: Annotated[list[Hook], Field(max_length=5), AfterValidator(_distinct)] | None = None
    in_window: bool | None = Field(
        None, description="Changes and retires only within the cluster's maintenance windows"
    )


class RequestOptions(OptionsInput):
    """Harm is accepted for one request at a time, so a pool's `defaultOptions` cannot name any."""

    accept: Annotated[list[Harm], Field(max_length=10)] | None = None


class Drain(Model):
    timeout: int = 900
    fail_on_error: bool = False
    force: bool = False
    pod_selector: str = ""
    wait_for_jobs: bool = False
    job_timeout: int = 24 * 3600
    successor_first: SuccessorFirst = "last"


class Health(Model):
    soak: int = 60
    timeout: int = 600
    alarms: list[str] = Field(default_factory=list)
    gates: list[str] = Field(default_factory=list)


class Options(Model):
    max_surge: int | str = "10%"
    max_unavailable: int | str = 0
    max_batch_size: int = 0
    drain: Drain = Field(default_factory=Drain)
    join_timeout: int = 900
    health: Health = Field(default_factory=Health)
    on_failure: Literal["rollback", "pause"] = "rollback"
    roll: bool = True
    hooks: list[Hook] | None = None
    in_window: bool | None = None
    accept: list[Harm] = Field(default_factory=list)

    def overridden(self, *layers: OptionsInput | None) -> "Options":
        return Options.model_validate(reduce(merged_options, (one.wire() for one in layers if one), self.wire()))

    def pace(self, size: int) -> "Pace":
        # As in a Deployment, surge rounds up and unavailability down.
        surge = math.ceil(_share(self.max_surge, max(size, 1)))
        unavailable = math.floor(_share(self.max_unavailable, size))
        if not surge and not unavailable:
            if _share(self.max_unavailable, 100):
                unavailable = 1  # the caller ruled out surge, and only rounding took their share to nothing
            else:
                surge = max(1, math.ceil(size / 10))
        return Pace(surge=surge, unavailable=unavailable, batch=self.max_batch_size or surge + unavailable)


class Pace(Model):
    """How many nodes may be extra, missing and draining at once."""

    surge: int
    unavailable: int
    batch: int

    def single(self) -> "Pace":
        return Pace(surge=min(self.surge, 1), unavailable=0 if self.surge else 1, batch=1)


def merged_options(general: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """`own` wins field by field, except that a harm which either accepts stays accepted."""
    both = general | {key: general.get(key, {}) | v if isinstance(v, dict) else v for key, v in own.items()}
    accepted = list(dict.fromkeys([*general.get("accept", []), *own.get("accept", [])]))
    return both | {"accept": accepted} if accepted else both


def _share(amount: int | str, size: int) -> float:
    return amount if isinstance(amount, int) else int(amount[:-1]) * size / 100
