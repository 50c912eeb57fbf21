"""Ingress rules: `[tcp:|udp:]CIDR:PORT[-PORT]`, of which one string can hold several, separated by commas."""

import ipaddress
import re
from dataclasses import dataclass

_RULE = re.compile(r"(?:(tcp|udp):)?([0-9A-Fa-f.:]{2,45}/[0-9]{1,3}):([0-9]{1,5})(?:-([0-9]{1,5}))?")


@dataclass(frozen=True)
class IngressRule:
    protocol: str
    network: ipaddress.IPv4Network | ipaddress.IPv6Network
    first_port: int
    last_port: int

    def __str__(self) -> str:
        ports = str(self.first_port) + (f"-{self.last_port}" if self.last_port != self.first_port else "")
        return f"{self.protocol}:{self.network}:{ports}"


def parse_rules(text: str) -> list[IngressRule]:
    return [_rule(part.strip()) for part in text.split(",")]


def _rule(text: str) -> IngressRule:
    if not (found := _RULE.fullmatch(text)):
        raise ValueError(f"{text[:80]!r} must look like tcp:10.0.0.0/8:80-90 or udp:2001:db8::/32:53")
    try:
        network = ipaddress.ip_network(found[2], strict=False)
    except ValueError:
        raise ValueError(f"{found[2]} is not an IPv4 or IPv6 range") from None
    first, last = int(found[3]), int(found[4] or found[3])
    if not first <= last <= 65535:
        raise ValueError(f"the ports of {text} must rise, and end at 65535")
    return IngressRule(found[1] or "tcp", network, first, last)
