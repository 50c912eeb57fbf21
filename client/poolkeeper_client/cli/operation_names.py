"""Finding the operation that a command line means: by its id or a prefix of it, with or without its cluster."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from poolkeeper_client.cli.arguments import ClusterOrOperation, OperationId
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.errors import ApiError, Forbidden, Invalid, NotFound, UsageError, error_for

if TYPE_CHECKING:
    from poolkeeper_client.models import Operation

_SHORTEST_PREFIX = 6
_WHOLE_ID = 26


@dataclass
class OperationName:
    """A lone argument arrives as `cluster`, and is the id."""

    cluster: ClusterOrOperation = None
    operation_id: OperationId = None

    def read(self, api: Connection) -> "Operation":
        return self._anywhere(api) if self.operation_id is None else api.client.get_operation(*self.locate(api))

    def locate(self, api: Connection) -> tuple[str, str]:
        """The cluster and the whole id. Given a cluster, only its routes are used: the caller may have no others."""
        if self.cluster is None or self.operation_id is None:
            found = self._anywhere(api)
            return found.cluster, found.id
        prefix = _long_enough(self.operation_id).upper()
        if len(prefix) >= _WHOLE_ID:
            return self.cluster, prefix
        ids = [each.id for each in api.client.list_operations(self.cluster) if each.id.startswith(prefix)]
        if not ids:
            raise _refusal(404, "OperationNotFound", f"No operation of cluster {self.cluster} begins with {prefix}.")
        if len(ids) > 1:
            detail = f"{len(ids)} operations begin with {prefix}, such as {', '.join(ids[:5])}. Give more of the id."
            raise _refusal(409, "AmbiguousOperation", detail)
        return self.cluster, ids[0]

    def _anywhere(self, api: Connection) -> "Operation":
        if self.cluster is None:
            raise UsageError(f"Give the operation's ID. To find it: {api.command('operation', 'list')}")
        try:
            return api.client.find_operation(_long_enough(self.cluster))
        except Forbidden as error:
            error.add_note("If your rights are for one cluster only, give its name before the id.")
            raise
        except (NotFound, Invalid) as error:
            error.add_note(f"To list the operations: {api.command('operation', 'list')}")
            raise


def _long_enough(prefix: str) -> str:
    if len(prefix) < _SHORTEST_PREFIX:
        raise UsageError(f"{prefix!r} is too short for an operation's id. Give {_SHORTEST_PREFIX} or more characters.")
    return prefix


def _refusal(status: int, code: str, detail: str) -> ApiError:
    """As the API answers when it looks for a prefix in all clusters."""
    from poolkeeper_client.models import Problem

    return error_for(Problem(status=status, code=code, detail=detail))
