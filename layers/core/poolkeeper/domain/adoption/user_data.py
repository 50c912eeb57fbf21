"""What other tools' user data tells a kubelet, whichever of their formats it is in."""

import base64
import re
import tomllib
import zlib
from contextlib import suppress
from dataclasses import dataclass, field

from poolkeeper.domain.pool.families import ImageFamily

_MOST_BYTES = 1024 * 1024
# A list ends at a space, a quote or an escape; shell variables stay in it, and are then no valid label.
_LIST = r"""[= ]["']?([^\s"'\\]+)"""


@dataclass
class Boot:
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[str] = field(default_factory=list)
    max_pods: int | None = None
    family: ImageFamily | None = None
    says_more: bool = False  # it has scripts or settings beyond these


def read_boot(user_data: bytes) -> Boot:
    text = _text(user_data)
    with suppress(tomllib.TOMLDecodeError, KeyError, TypeError, AttributeError):
        return _bottlerocket(text)
    pairs = (item.partition("=") for item in _items(text, "--node-labels|NODE_LABELS"))
    limits = re.findall(r"""(?:--max-pods|MAX_PODS|maxPods"?)[=: ]+["']?([0-9]{1,4})\b""", text)
    nodeadm = "node.eks.aws" in text
    return Boot(
        labels={key: value for key, _, value in pairs},
        taints=_items(text, "--register-with-taints|NODE_TAINTS"),
        max_pods=int(limits[-1]) if limits else None,
        family="al2023" if nodeadm else None,
        says_more=bool(re.search("x-shellscript|containerd:|Reserved|eviction", text) if nodeadm else text),
    )


def _bottlerocket(text: str) -> Boot:
    settings = tomllib.loads(text)["settings"]
    kubernetes = settings["kubernetes"]
    taints = kubernetes.get("node-taints", {}).items()
    known = {
        "cluster-name",
        "api-server",
        "cluster-certificate",
        "cluster-dns-ip",
        "node-labels",
        "node-taints",
        "max-pods",
    }
    return Boot(
        labels={key: str(value) for key, value in kubernetes.get("node-labels", {}).items()},
        taints=[f"{key}={one}" for key, some in taints for one in ([some] if isinstance(some, str) else some)],
        max_pods=kubernetes.get("max-pods"),
        family="bottlerocket",
        says_more=len(settings) > 1 or bool(set(kubernetes) - known),
    )


def _items(text: str, names: str) -> list[str]:
    return [item for found in re.findall(f"(?:{names}){_LIST}", text) for item in found.split(",") if item]


def _text(user_data: bytes) -> str:
    """eksctl compresses cloud-init's documents, and some tools encode MIME parts."""
    if user_data.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            user_data = zlib.decompressobj(31).decompress(user_data, _MOST_BYTES)
    text = user_data.decode(errors="replace")
    for part in re.findall(r"(?i:Transfer-Encoding: base64)\r?\n(?:[^\r\n]+\r?\n)*\r?\n([A-Za-z0-9+/=\r\n]+)", text):
        with suppress(ValueError):
            text += "\n" + base64.b64decode(part).decode(errors="replace")
    return text
