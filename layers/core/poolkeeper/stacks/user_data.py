"""What a node reads at boot."""

from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.boot import al2023, bottlerocket, ubuntu, windows
from poolkeeper.stacks.foundation import ClusterFoundation

_WRITERS = {
    "al2023": al2023.user_data,
    "bottlerocket": bottlerocket.user_data,
    "ubuntu": ubuntu.user_data,
    "windows": windows.user_data,
}


def user_data(spec: PoolSpec, foundation: ClusterFoundation) -> bytes:
    return _WRITERS[spec.system](spec, foundation).encode()
