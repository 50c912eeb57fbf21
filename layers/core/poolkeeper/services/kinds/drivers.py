"""The driver for each kind of pool."""

from poolkeeper.services.execution.run import Run
from poolkeeper.services.kinds.adopted import Adopted, AdoptedManaged
from poolkeeper.services.kinds.driver import Driver
from poolkeeper.services.kinds.karpenter import Karpenter
from poolkeeper.services.kinds.managed import Managed
from poolkeeper.services.kinds.self_managed import SelfManaged

_DRIVERS: dict[str, type[Driver]] = {"self-managed": SelfManaged, "managed": Managed, "karpenter": Karpenter}


def driver_for(run: Run) -> Driver:
    work = run.operation.work
    if run.operation.type == "release":
        return SelfManaged(run)  # it has no stacks, so the kind does not matter
    if any(ref.adopted for ref in work.stacks):
        return AdoptedManaged(run) if work.kind == "managed" else Adopted(run)
    return _DRIVERS[work.kind](run)
