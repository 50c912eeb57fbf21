"""The configurations that a pool has had, and the request that returns it to one."""

from datetime import datetime

from pydantic import Field

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.model import Model
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Change, changes_between, shortened
from poolkeeper.domain.pool.spec import PoolConfig, PoolSpec

REVISIONS_KEPT = 20
_SHOWN_CHARACTERS = 2000
# Its subnets say these two again. The live size and the protection are no part of what a rollback undoes.
_NOT_RESTORED = {"availability_zones", "private_networking", "size", "autoscaling", "deletion_protection"}


class RevisionView(Model):
    revision: int
    created_at: datetime
    requested_by: str | None = Field(None, description="Absent if it is older than the pool's history")
    reason: str | None = None
    operation_id: str | None = None
    changes: list[Change] = Field(default_factory=list, description="From the revision before")


class Revision(RevisionView):
    spec: PoolSpec


class RevisionList(Model):
    revisions: list[RevisionView] = Field(description="Newest first")


def first_revision(pool: Pool, spec: PoolSpec) -> Revision:
    """Of a pool that has none stored."""
    return Revision(revision=1, created_at=pool.created_at, spec=spec)


def changes_of_configuration(before: PoolSpec, after: PoolSpec) -> list[Change]:
    return [
        change.model_copy(
            update={side: shortened(getattr(change, side), _SHOWN_CHARACTERS) for side in ("before", "after")}
        )
        for change in changes_between(before, after)
        if change.field != "size"
    ]


def fields_to_restore(earlier: PoolSpec, live: PoolSpec) -> Document:
    """All of a pool, as a document would say it. Bounds are widened to hold the live size."""
    restored = set(PoolConfig.model_fields) - _NOT_RESTORED
    fields = earlier.model_dump(mode="json", by_alias=True, exclude_none=True, include=restored)
    fields["deletionProtection"] = live.deletion_protection
    if earlier.traits.provisions_for_pods:
        return fields
    if earlier.autoscaling.enabled:
        return fields | {"autoscaling": earlier.holding(live.size).autoscaling.wire()}
    return fields | {"size": live.size}
