"""Deletion protection. Only what is stored counts, so no request can lift it and delete at once."""

from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.errors import Conflict


def refuse_to_delete_pool(pool: Pool) -> None:
    """A pool that has lost its stack has nothing left to protect, and could not be updated to lift it."""
    if pool.spec.deletion_protection and pool.exists:
        lift = f"poolkeeper pool update {pool.cluster} {pool.name} --no-deletion-protection"
        raise Conflict("DeletionProtected", f"Pool {pool.name} has deletion protection. Lift it first: {lift}")


def refuse_to_delete_cluster(cluster: Cluster) -> None:
    if cluster.deletion_protection:
        lift = "register it, or apply its document, with deletionProtection: false"
        raise Conflict("DeletionProtected", f"Cluster {cluster.name} has deletion protection. To lift it, {lift}.")
