"""What resolving a pool looks at, and what comes of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from poolkeeper.domain.errors import Complaints, Finding, Violation, violations_of
from poolkeeper.domain.pool.facts import Catalog, ControlPlane, PodNetwork
from poolkeeper.domain.pool.files import FileSource, Upload
from poolkeeper.domain.pool.requests import ClusterDefaults, PoolFields
from poolkeeper.domain.pool.spec import PoolSpec


@dataclass(frozen=True)
class ResolveContext:
    region: str
    control_plane: ControlPlane
    defaults: ClusterDefaults
    catalog: Catalog
    cluster: str = ""
    adopted: bool = False  # the nodes are an adopted group's, so no image need read our user data
    role_path: str | None = None  # of the roles that our stacks make
    allowed_roles: tuple[str, ...] = ()
    allowed_policies: tuple[str, ...] = ()
    files: FileSource | None = None  # None for a cluster that is yet to be registered.
    pod_network: Callable[[], PodNetwork | None] = lambda: None
    now: datetime | None = None  # Without it, no image is warned of for its age.


@dataclass
class Resolution:
    spec: PoolSpec | None = None
    violations: list[Violation] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    uploads: list[Upload] = field(default_factory=list)

    def complain(self, name: str, message: str) -> None:
        self.violations.append(Violation(field=name[:400], message=message))

    def complain_of(self, complaints: Complaints) -> None:
        self.violations += violations_of(complaints)

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Finding(code=code, message=message))


@dataclass(frozen=True)
class Resolving:
    """One request for a pool, while it is being resolved."""

    name: str
    fields: PoolFields
    current: PoolSpec | None  # None for a create.
    context: ResolveContext
    result: Resolution
