"""Operations that do no work themselves, and only follow their children."""

from poolkeeper.domain.operation.operation import Operation


class ParentOperation(Operation):
    rolls_children_back: bool = False  # It was cancelled with a rollback.


class Batch(ParentOperation):
    """The creation of several pools. All its children exist from the start, so it has nothing of its own to stop."""

    shape = "batch"

    @property
    def obeys_fleet_pause(self) -> bool:
        return False

    @property
    def has_work_to_stop(self) -> bool:
        return False


class TaskParent(ParentOperation):
    """An apply, an upgrade or a decommission. It admits each of its tasks as a child when that task's turn comes."""

    shape = "task-parent"

    request_digest: str  # The same request, sent again, finds the operation by it.

    @property
    def has_work_to_stop(self) -> bool:
        """If it is PAUSED only because its children are, it would go on to its next task when they do."""
        return not self.pause_requested_by
