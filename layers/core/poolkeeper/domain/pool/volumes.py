"""What EBS accepts for a volume of each type."""

from typing import Annotated, Literal

from pydantic import Field

from poolkeeper.domain.errors import Complaints
from poolkeeper.domain.field_types import Unset, like
from poolkeeper.domain.model import Input

_GIB = {"standard": (1, 1024), "io1": (4, 16384), "io2": (4, 16384), "st1": (125, 16384), "sc1": (125, 16384)}
# The least, the most, and the most for each GiB.
_IOPS = {"gp3": (3000, 80_000, 500), "io1": (100, 64_000, 50), "io2": (100, 256_000, 1000)}


class Volume(Input):
    device_name: Annotated[str, like(r"(/dev/)?(sd|xvd)[a-z]{1,2}", "/dev/xvdf")]
    size: Annotated[int, Field(ge=1, le=16384)]
    type: Literal["gp2", "gp3", "io1", "io2", "st1", "sc1", "standard"] = "gp3"
    iops: Annotated[int | None, Unset] = None
    throughput: Annotated[int | None, Unset] = None


def device_letters(device_name: str) -> str:
    """/dev/sdf and /dev/xvdf are one device, and /dev/sda1 is /dev/xvda."""
    return device_name.removeprefix("/dev/").removeprefix("sd").removeprefix("xvd").rstrip("0123456789")


def check_volume(kind: str, size: int, iops: int | None, throughput: int | None) -> Complaints:
    """Yields the faulty one of size, iops and throughput, and the complaint."""
    least, most = _GIB.get(kind, (1, 16384))
    if size > most:
        yield "size", f"a {kind} volume has at most {most} GiB"
    if size < least:
        yield "size", f"a {kind} volume has at least {least} GiB"
    if iops and kind not in _IOPS:
        yield "iops", f"a {kind} volume takes no IOPS; use gp3, io1 or io2, or send 0"
    elif iops:
        least, most, per_gib = _IOPS[kind]
        if not least <= iops <= (most := max(least, min(most, per_gib * size))):
            yield "iops", f"a {kind} volume of {size} GiB takes {least} to {most} IOPS"
    if throughput and kind != "gp3":
        yield "throughput", f"a {kind} volume takes no throughput; use gp3, or send 0"
    elif throughput and not 125 <= throughput <= (most := min(2000, (iops or 3000) // 4)):
        yield "throughput", f"a gp3 volume with {iops or 3000} IOPS takes 125 to {most} MiB/s"
