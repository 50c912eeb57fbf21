"""Asking a pool to change its size, or to give up named nodes."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from poolkeeper.domain import limits
from poolkeeper.domain.model import Reasoned
from poolkeeper.domain.pool.options import RequestOptions


class ScaleRequest(Reasoned):
    size: Annotated[int, Field(ge=0, le=limits.NODES_PER_POOL)] | None = None
    delta: Annotated[int, Field(ge=-limits.NODES_PER_POOL, le=limits.NODES_PER_POOL)] | None = None
    unfulfilled_only: bool | None = Field(None, description="Withdraw only capacity that has not launched")
    all_or_nothing: bool | None = Field(None, description="If EC2 cannot give the whole increase, keep none of it")
    options: RequestOptions | None = None

    @model_validator(mode="after")
    def _is_one_change(self) -> Self:
        if (self.size is None) == (self.delta is None):
            raise ValueError("give either size or delta")
        if self.delta == 0:
            raise ValueError("delta cannot be 0")
        return self


class DeleteNodesRequest(Reasoned):
    nodes: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=300)]],
        Field(min_length=1, max_length=limits.NAMED_ITEMS, description="Instance ids, provider ids or node names"),
    ]
    replace: bool | None = None
    options: RequestOptions | None = None
