"""Request bodies, spelt as they are sent. The server checks them, and names every violation at once."""

from typing import Literal, Required, TypedDict

from poolkeeper_client.node_bodies import Karpenter, NodeFields


class Drain(TypedDict, total=False):
    timeout: int
    failOnError: bool
    force: bool
    podSelector: str
    waitForJobs: bool
    jobTimeout: int
    successorFirst: Literal["last", "always", "never"]


class Health(TypedDict, total=False):
    soak: int
    timeout: int
    alarms: list[str]
    gates: list[str]


class Hook(TypedDict, total=False):
    name: Required[str]
    at: Required[Literal["node-ready", "before-drain", "after-drain"]]
    timeout: int


class Options(TypedDict, total=False):
    maxSurge: int | str
    maxUnavailable: int | str
    maxBatchSize: int
    drain: Drain
    joinTimeout: int
    health: Health
    onFailure: Literal["rollback", "pause"]
    roll: bool
    inWindow: bool
    hooks: list[Hook]


class RequestOptions(Options, total=False):
    """Harm is accepted for one request at a time, so a pool's `defaultOptions` cannot name any."""

    accept: list[Literal["PodsWouldNotFit", "NotCarriedOver", "DataLoss"]]


class BuiltIn(TypedDict, total=False):
    enabled: bool
    scaleUpThreshold: int
    taintUpperThreshold: int
    taintLowerThreshold: int
    slowRemovalRate: int
    fastRemovalRate: int
    softGracePeriod: int
    hardGracePeriod: int
    coolDown: int
    scaleOnStarve: bool
    maxNodeAge: int
    dryMode: bool
    unhealthyNodeGracePeriod: int
    healthCheckNewestNodesPercent: int
    maxUnhealthyNodesPercent: int


class Schedule(TypedDict, total=False):
    """`size` is a number, or "previous"."""

    name: Required[str]
    cron: Required[str]
    timeZone: str
    size: Required[int | str]


class Autoscaling(TypedDict, total=False):
    enabled: bool
    minSize: int
    maxSize: int
    builtIn: BuiltIn


class Taint(TypedDict, total=False):
    key: Required[str]
    value: str
    effect: Required[Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]]


class Encryption(TypedDict, total=False):
    enabled: bool
    encryptionKeyARN: str


class RepairCondition(TypedDict, total=False):
    """`status` is the one that means trouble."""

    type: Required[str]
    status: Literal["True", "False", "Unknown"]
    after: int | str


class NodeRepair(TypedDict, total=False):
    enabled: Required[bool]
    after: int | str
    maxUnhealthy: int | str
    conditions: list[RepairCondition]


class PoolFields(NodeFields, total=False):
    kind: str
    instanceType: str
    instanceTypes: list[str]
    size: int
    autoscaling: Autoscaling
    image: str
    imageFamily: str
    labels: dict[str, str]
    taints: list[Taint]
    tags: dict[str, str]
    volumeSize: int
    volumeType: str
    volumeEncryption: Encryption
    capacityType: Literal["on-demand", "spot"]
    spotPrice: str
    subnetId: str
    subnetIds: list[str]
    availabilityZones: list[str]
    privateNetworking: bool
    securityGroups: list[str]
    useInstanceStore: bool
    karpenter: Karpenter
    schedules: list[Schedule]
    drainOnTermination: bool
    deletionProtection: bool
    nodeRepair: NodeRepair
    defaultOptions: Options


class OptionsRequest(TypedDict, total=False):
    options: RequestOptions
    reason: str


class PoolRequest(PoolFields, total=False):
    """One pool to create, or the fields of a pool to change. Maps and lists are replaced whole."""

    name: str
    options: RequestOptions


class UpdateRequest(PoolRequest, total=False):
    reason: str


class CreateRequest(PoolRequest, total=False):
    """One pool, or several under `nodePools`."""

    nodePools: dict[str, PoolRequest]
    reason: str


class ScaleRequest(OptionsRequest, total=False):
    """Either `size` or `delta`."""

    size: int
    delta: int
    unfulfilledOnly: bool
    allOrNothing: bool


class DeleteNodesRequest(OptionsRequest, total=False):
    nodes: Required[list[str]]
    replace: bool


class RollbackRequest(OptionsRequest, total=False):
    """Without `revision`, the one before the newest."""

    revision: int


class AdoptRequest(TypedDict, total=False):
    group: str
    imageFamily: str
    reason: str


class ImageRule(TypedDict, total=False):
    image: Required[str]
    kubernetesVersion: str
    imageFamily: str
    region: str
    architecture: str
    accelerator: str


class ClusterDefaults(PoolFields, total=False):
    images: list[ImageRule]


class Window(TypedDict, total=False):
    """It opens at each time of `cron`. `duration` is seconds, or text such as 4h."""

    cron: Required[str]
    duration: Required[int | str]
    timeZone: str


class RegisterRequest(TypedDict, total=False):
    region: Required[str]
    eksName: str
    roleArn: str
    relayFunctionArn: str
    encryptedFiles: bool
    successorFirst: bool
    deletionProtection: bool
    labels: dict[str, str]
    maintenanceWindows: list[Window]
    defaults: ClusterDefaults
    reason: str


class CheckRequest(TypedDict, total=False):
    """What is left out is taken from the registration, if there is one."""

    region: str
    eksName: str
    roleArn: str
    relayFunctionArn: str


class ResumeRequest(OptionsRequest, total=False):
    skipNodes: list[str]
    forcePods: list[str]
