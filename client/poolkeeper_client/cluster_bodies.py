"""Request bodies about a whole cluster, spelt as they are sent."""

from typing import Any, Required, TypedDict

from poolkeeper_client.bodies import ClusterDefaults, OptionsRequest, PoolRequest, Window


class Vpc(TypedDict, total=False):
    cidr: str
    availabilityZones: list[str]
    natGateways: str


class ControlPlane(TypedDict, total=False):
    subnetIds: list[str]
    vpc: Vpc
    securityGroupIds: list[str]
    publicAccess: bool
    publicAccessCidrs: list[str]
    logging: list[str]
    serviceCidr: str
    secretsKeyArn: str
    tags: dict[str, str]


class AddonIdentity(TypedDict, total=False):
    serviceAccount: Required[str]
    roleArn: str
    policyArns: list[str]


class Addon(TypedDict, total=False):
    version: str
    rights: str
    roleArn: str
    podIdentity: list[AddonIdentity]
    configuration: dict[str, Any]


class ServiceAccount(TypedDict, total=False):
    name: Required[str]
    namespace: str
    type: str
    policyArns: list[str]
    policy: dict[str, Any]
    roleArn: str
    labels: dict[str, str]
    annotations: dict[str, str]
    tags: dict[str, str]


class ClusterDocument(OptionsRequest, total=False):
    """With `region`, it registers its cluster. With `prune`, what it leaves out is removed."""

    name: Required[str]
    region: str
    eksName: str
    roleArn: str
    relayFunctionArn: str
    encryptedFiles: bool
    successorFirst: bool
    deletionProtection: bool
    labels: dict[str, str]
    maintenanceWindows: list[Window]
    defaults: ClusterDefaults
    version: str
    nodePools: dict[str, PoolRequest]
    controlPlane: ControlPlane
    addons: dict[str, str | Addon]
    serviceAccounts: list[ServiceAccount]
    manifests: list[dict[str, Any]]
    prune: bool
    parallelRolls: int


class UpgradeRequest(OptionsRequest, total=False):
    version: Required[str]
    addons: dict[str, str | Addon]
    releases: dict[str, str]
    force: bool


class DecommissionRequest(OptionsRequest, total=False):
    confirm: Required[str]
    removeVolumes: bool
