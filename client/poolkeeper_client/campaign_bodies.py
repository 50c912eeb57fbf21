"""Request bodies about a campaign, spelt as they are sent. A duration is seconds, or text such as 90m, 4h or 7d."""

from typing import Required, TypedDict

from poolkeeper_client.bodies import OptionsRequest


class StageRequest(TypedDict, total=False):
    """`clusters` has the labels that a cluster must have. An empty map chooses every cluster."""

    name: Required[str]
    clusters: Required[dict[str, str]]
    nodePools: list[str]
    concurrency: int
    soak: int | str
    approval: bool
    alarms: list[str]
    toleratedFailures: int


class CampaignRequest(OptionsRequest, total=False):
    """Either `image` or `version`."""

    image: str
    version: str
    stages: Required[list[StageRequest]]
    minReleaseAge: int | str
