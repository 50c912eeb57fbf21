"""The field by which a pool replaces its unhealthy nodes."""

from typing import Annotated, Literal

from pydantic import Field

from poolkeeper.domain.model import Input, like
from poolkeeper.domain.pool.options import Amount
from poolkeeper.domain.pool.windows import seconds

_After = Annotated[int, seconds(1, 7 * 86400)]


class RepairCondition(Input):
    type: Annotated[str, like(r"[A-Za-z][A-Za-z0-9./-]{0,99}", "KernelReady")]
    status: Literal["True", "False", "Unknown"] = Field("False", description="The one that means trouble")
    after: _After | None = Field(None, description="The pool's, if absent")


class NodeRepair(Input):
    enabled: bool
    after: _After = Field(1800, description="How long a node must have been unhealthy")
    max_unhealthy: Amount = Field("20%", description="With more than this many, and more than one, none is repaired")
    conditions: Annotated[list[RepairCondition], Field(max_length=20)] | None = Field(
        None, description="Beside Ready; those of the node monitoring agent if absent"
    )
