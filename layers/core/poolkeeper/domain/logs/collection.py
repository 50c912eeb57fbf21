"""A collection of node logs: what is asked, what is stored, and what is answered."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from poolkeeper.domain import limits
from poolkeeper.domain.model import Input, Model

FOLDER = "logs/"

Platform = Literal["linux", "bottlerocket", "windows"]
State = Literal["PENDING", "COLLECTED", "FAILED"]
_NodeName = Annotated[str, Field(max_length=300)]
_Nodes = Annotated[list[_NodeName], Field(min_length=1, max_length=limits.LOG_NODES)]


class LogsRequest(Input):
    nodes: _Nodes | None = Field(None, description="By instance id, provider id or node name; by default, all")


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
