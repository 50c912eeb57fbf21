"""What Kubernetes and AWS accept as names, labels and tags. Each check returns the complaint, if any."""

import re
import unicodedata

_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")
DNS_NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*")
_NAME_RULE = "must be 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at both ends"
_KUBELET_DOMAINS = ("node.kubernetes.io", "kubelet.kubernetes.io")
_SET_BY_THE_CLUSTER = ("node.kubernetes.io/instance-type", "node.kubernetes.io/windows-build")
_RESERVED_TAGS = ("aws:", "poolkeeper.io/", "kubernetes.io/cluster/", "k8s.io/cluster-autoscaler/enabled")


def check_name(name: str) -> str | None:
    return None if _NAME.fullmatch(name) else _NAME_RULE


def check_key(key: str) -> str | None:
    domain, slash, name = key.rpartition("/")
    if slash and (len(domain) > 253 or not DNS_NAME.fullmatch(domain)):
        return "the part of the key before '/' must be a lower-case DNS name"
    return None if _NAME.fullmatch(name) else f"the key {_NAME_RULE}"


def check_value(value: str) -> str | None:
    return None if not value or _NAME.fullmatch(value) else f"the value {_NAME_RULE}, or be empty"


def check_label(key: str, value: str) -> str | None:
    if complaint := check_key(key) or check_value(value):
        return complaint
    domain = key.rpartition("/")[0]
    if _within(domain, "poolkeeper.io") or key in _SET_BY_THE_CLUSTER:
        return "is reserved: every node gets it by itself"
    if _within(domain, "kubernetes.io", "k8s.io") and not _within(domain, *_KUBELET_DOMAINS):
        return "a kubelet refuses to start with this label; use a domain of your own, or node.kubernetes.io/"
    return None


def check_tag(key: str, value: str) -> str | None:
    if not 1 <= len(key) <= 128 or len(value) > 256:
        return "a tag's key has 1 to 128 characters and its value at most 256"
    # AWS takes every Unicode space, of which Python calls only the plain one printable.
    if found := next((one for one in key + value if not one.isprintable() and unicodedata.category(one) != "Zs"), None):
        return f"must not hold control characters or invisible ones, and has U+{ord(found):04X}"
    if key.lower().startswith(_RESERVED_TAGS):
        return "is reserved for AWS, the cluster or Poolkeeper"
    if "{{resolve:" in key or "{{resolve:" in value:
        return "CloudFormation would expand '{{resolve:' here, and has no way to escape it"
    return None


def _within(domain: str, *parents: str) -> bool:
    return any(domain == parent or domain.endswith(f".{parent}") for parent in parents)
