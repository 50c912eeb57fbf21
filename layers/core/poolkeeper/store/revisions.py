"""A pool's revisions. They are written with the pool, and so only by the operation that holds it."""

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.paging import all_pages
from poolkeeper.domain.plan.revisions import REVISIONS_KEPT, Revision, first_revision
from poolkeeper.store import items
from poolkeeper.store.table import Key, Table, Write


def read_revisions(table: Table, pool: Pool) -> list[Revision]:
    """Newest first."""
    if not pool.last_revision:
        return [first_revision(pool, pool.spec)]
    partition = _key(pool, 0)[0]
    found = all_pages(lambda after: items.page(table, Revision, partition, after=after, limit=100, descending=True))
    return [revision for revision in found if revision.revision <= pool.last_revision]


def revision_writes(pool: Pool, revision: Revision) -> list[Write]:
    dropped = revision.revision - REVISIONS_KEPT
    put = Write("Put", _key(pool, revision.revision), items.item_of(revision))
    return [put, Write("Delete", _key(pool, dropped))] if dropped > 0 else [put]


def forget_revisions(table: Table, pool: Pool) -> None:
    if numbers := range(max(1, pool.last_revision - REVISIONS_KEPT + 1), pool.last_revision + 1):
        table.write([Write("Delete", _key(pool, number)) for number in numbers])


def _key(pool: Pool, number: int) -> Key:
    return f"REVISIONS#{pool.cluster}#{pool.name}", f"{number:09}"
