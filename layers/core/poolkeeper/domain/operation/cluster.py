"""Operations on a cluster itself: its registration, and the tasks of its documents."""

import builtins
from typing import Literal, TypeVar, cast

from pydantic import Field

from poolkeeper.domain.model import Model
from poolkeeper.domain.operation.operation import Operation


class ClusterOperation(Operation):
    @property
    def can_turn_back(self) -> bool:
        """No way back would be better than finishing."""
        return False


class Registration(ClusterOperation):
    shape = "registration"

    borrowed_admin: bool = False
    unreachable_since: float | None = None
    shortfall: str | None = None  # What it could not install and succeeded without, with the remedy.

    def resume(self, now: float) -> None:
        super().resume(now)
        self.unreachable_since = None


class VersionState(Model):
    of: Literal["version"] = "version"
    update_id: str | None = None


class AddonsState(Model):
    of: Literal["addons"] = "addons"
    update_ids: dict[str, str] = Field(default_factory=dict)  # By add-on, the update that we started.
    moved: list[str] = Field(default_factory=list)


class ServiceAccountsState(Model):
    of: Literal["service-accounts"] = "service-accounts"
    provider_arn: str | None = None
    begun: list[str] = Field(default_factory=list)
    ended: dict[str, str] = Field(default_factory=dict)  # By service account, why it failed, or an empty text.


class ManifestsState(Model):
    of: Literal["manifests"] = "manifests"
    passes_done: int = 0
    applied: int = 0  # How many manifests the present pass has dealt with.


class LoadBalancersState(Model):
    of: Literal["load-balancers"] = "load-balancers"
    controllers_act: bool | None = None  # None until the Services and Ingresses have been deleted.


class EksctlStacksState(Model):
    of: Literal["eksctl-stacks"] = "eksctl-stacks"
    gone: list[str] = Field(default_factory=list)


TaskState = VersionState | AddonsState | ServiceAccountsState | ManifestsState | LoadBalancersState | EksctlStacksState
S = TypeVar("S", bound=TaskState)


class ClusterTask(ClusterOperation):
    shape = "cluster-task"

    state: TaskState | None = Field(None, discriminator="of")
    waiting_since: dict[str, float] = Field(default_factory=dict)  # By what it waits for.
    has_document_access: bool = False

    def state_as(self, model: builtins.type[S]) -> S:
        if not isinstance(self.state, model):
            self.state = model()
        return cast(S, self.state)
