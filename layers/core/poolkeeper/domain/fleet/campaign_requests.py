"""Requests that start and steer a campaign."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from poolkeeper.domain import limits
from poolkeeper.domain.document.document import Version
from poolkeeper.domain.model import Input, Reasoned, like
from poolkeeper.domain.pool.options import Alarms, RequestOptions
from poolkeeper.domain.pool.requests import SYMBOLIC_IMAGE, ClusterLabels, Name
from poolkeeper.domain.pool.windows import seconds

_MONTH = 30 * 86400
_Image = Annotated[
    str, like(SYMBOLIC_IMAGE, "latest, release:v20261201 or ssm:/poolkeeper/NAME, as an id is for one region")
]


class StageRequest(Input):
    name: Name
    clusters: ClusterLabels = Field(description="The labels that a cluster must have; {} chooses every one")
    node_pools: Annotated[list[Name], Field(min_length=1, max_length=100)] | None = Field(
        None, description="All, if absent"
    )
    concurrency: Annotated[int, Field(ge=1, le=limits.CAMPAIGN_CONCURRENCY)] = Field(
        1, description="Clusters at once, each with one pool at a time"
    )
    soak: Annotated[int, seconds(0, _MONTH)] = 0
    approval: bool = Field(False, description="It starts only when someone has approved it")
    alarms: Alarms | None = Field(None, description="In Poolkeeper's own account and region; one that fires pauses it")
    tolerated_failures: Annotated[int, Field(ge=0, le=1000)] = 0


class CampaignRequest(Reasoned):
    image: _Image | None = None
    version: Version | None = None
    stages: Annotated[list[StageRequest], Field(min_length=1, max_length=limits.CAMPAIGN_STAGES)]
    min_release_age: Annotated[int, seconds(0, 3 * _MONTH)] | None = Field(
        None, description="Takes the newest release that is this old, and does nothing if no pool is behind it"
    )
    options: RequestOptions | None = None

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if bool(self.image) == bool(self.version):
            raise ValueError("needs either image or version")
        if self.min_release_age is not None and self.image != "latest":
            raise ValueError("minReleaseAge goes only with image: latest")
        if self.version and any(stage.node_pools for stage in self.stages):
            raise ValueError("a version is for whole clusters, so its stages take no nodePools")
        if len({stage.name for stage in self.stages}) < len(self.stages):
            raise ValueError("two stages have the same name")
        if self.options and self.options.roll is False:
            raise ValueError(
                "options.roll cannot be false, because a campaign judges a release by the nodes that run it"
            )
        return self


class CampaignCommand(Input):
    """What the event door carries."""

    action: Literal["campaign"]
    body: dict[str, Any]


class ApproveRequest(Reasoned):
    stage: Name


class ResumeCampaignRequest(Reasoned):
    skip: bool | Annotated[list[Annotated[str, Field(max_length=130)]], Field(max_length=200)] | None = Field(
        None, description="Targets to leave out, as CLUSTER or CLUSTER/POOL; true for all that have failed"
    )
