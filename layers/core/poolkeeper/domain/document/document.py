"""A cluster document, and the other requests about a whole cluster."""

from typing import Annotated

from pydantic import Field

from poolkeeper.domain.cluster.control_plane import Addons, ControlPlaneInput
from poolkeeper.domain.cluster.manifests import Manifests
from poolkeeper.domain.cluster.service_accounts import ServiceAccounts
from poolkeeper.domain.field_types import Unset, like
from poolkeeper.domain.model import Input
from poolkeeper.domain.pool.options import OptionsInput
from poolkeeper.domain.pool.requests import ClusterDefaults, EksName, Name, PoolRequest, Region, RelayArn, TargetRoleArn

POOLS_PER_DOCUMENT = 100
Version = Annotated[str, like(r"1\.[0-9]{2,3}", '"1.34", in quotes')]
REGISTRATION_FIELDS = ("region", "eksName", "roleArn", "relayFunctionArn", "encryptedFiles", "defaults")


class ClusterDocument(Input):
    name: Name
    region: Annotated[Region | None, Unset] = Field(None, description="With it, the document registers its cluster")
    eks_name: Annotated[EksName | None, Unset] = None
    role_arn: Annotated[TargetRoleArn | None, Unset] = None
    relay_function_arn: Annotated[RelayArn | None, Unset] = None
    encrypted_files: bool | None = None
    defaults: ClusterDefaults | None = None
    version: Annotated[Version | None, Unset] = None
    control_plane: ControlPlaneInput | None = None
    addons: Addons | None = None
    node_pools: Annotated[dict[Name, PoolRequest], Field(max_length=POOLS_PER_DOCUMENT)] | None = None
    service_accounts: ServiceAccounts | None = None
    manifests: Manifests | None = None
    prune: bool | None = Field(None, description="Remove what the document leaves out")
    parallel_rolls: Annotated[int, Field(ge=1, le=20)] | None = Field(None, description="Pools that roll at once")
    options: OptionsInput | None = None


class UpgradeRequest(Input):
    version: Version
    addons: Addons | None = None
    force: bool | None = Field(None, description="Go on although EKS's upgrade insights object")
    options: OptionsInput | None = None


class DecommissionRequest(Input):
    confirm: str = Field(description="The cluster's name")
    remove_volumes: bool | None = None
    options: OptionsInput | None = None
