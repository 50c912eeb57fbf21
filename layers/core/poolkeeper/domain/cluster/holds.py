"""What keeps a cluster's work waiting until a time: a freeze, or its maintenance windows being closed."""

from datetime import datetime

from pydantic import Field

from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.model import Input, Model
from poolkeeper.domain.pool.windows import closed_until

LONGEST_FREEZE_DAYS = 90


class FreezeRequest(Input):
    until: str = Field(description="A time with its zone", json_schema_extra={"format": "date-time"})
    reason: str = Field(min_length=1, max_length=500)


class Freeze(Model):
    until: datetime
    reason: str
    by: str
    at: datetime

    def told(self, cluster: str) -> str:
        return f"Cluster {cluster} is frozen until {self.until:%Y-%m-%d %H:%M} UTC by {self.by}: {self.reason}"


class ClusterHold(Model):
    why: str
    until: datetime


def hold_of(cluster: Cluster, freeze: Freeze | None, in_window: bool, now: datetime) -> ClusterHold | None:
    """A freeze outranks the windows."""
    if freeze and freeze.until > now:
        return ClusterHold(why=freeze.told(cluster.name), until=freeze.until)
    if opens := in_window and closed_until(cluster.maintenance_windows, now):
        why = f"The next maintenance window of cluster {cluster.name} opens at {opens:%Y-%m-%d %H:%M} UTC"
        return ClusterHold(why=why, until=opens)
    return None
