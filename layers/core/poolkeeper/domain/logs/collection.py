"""A collection of node logs: what is asked, what is stored, and what is answered."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from poolkeeper.domain.model import Input, Model

NODES_PER_COLLECTION = 500
# Console output is up to 64 KiB a node, and a reply 6 MB.
NODES_PER_PAGE = 20
ARCHIVE_BYTES = 256 * 2**20
KEPT_SECONDS = 24 * 3600
# A session in another account, and so anything that it signs, may have only five minutes left.
DELIVERY_SECONDS = 60
RUN_SECONDS = 240
LINK_SECONDS = DELIVERY_SECONDS + RUN_SECONDS
FOLDER = "logs/"

Platform = Literal["linux", "bottlerocket", "windows"]
State = Literal["PENDING", "COLLECTED", "FAILED"]


class LogsRequest(Input):
    nodes: (
        Annotated[list[Annotated[str, Field(max_length=300)]], Field(min_length=1, max_length=NODES_PER_COLLECTION)]
        | None
    ) = Field(None, description="By instance id, provider id or node name; by default, all")


class Source(Model):
    instance_id: str
    name: str | None = None
    command_id: str | None = None


class Collection(Model):
    id: str
    cluster: str
    pool: str
    bucket: str
    created_at: datetime
    sources: list[Source]

    @property
    def folder(self) -> str:
        return f"{FOLDER}{self.pool}/{self.id}/"


class NodeLogs(Model):
    instance_id: str
    name: str | None = Field(None, description="Absent if the node has not joined, or Kubernetes could not be asked")
    status: State
    message: str | None = None
    url: str | None = Field(None, description="Of a .tar.gz; it lasts five minutes, and each read makes a new one")
    console_output: str | None = Field(None, description="Of a node that has no archive or has not joined")


class CollectionView(Model):
    id: str
    cluster: str
    node_pool: str
    status: Literal["RUNNING", "DONE"] = Field(description="Links and console output come once it is DONE")
    created_at: datetime
    total: int
    pending: int
    nodes: list[NodeLogs]
    next_token: str | None = None
