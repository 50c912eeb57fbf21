"""The pools whose user data is judged. They go through the real rules, so each is one that a user could have."""

import email
from dataclasses import replace

from poolkeeper.stacks.karpenter import node_class_spec
from poolkeeper.stacks.launch import user_data
from tests.support.samples import OWN_HOME, PLANE, spec

IPV6_HOME = replace(OWN_HOME, control_plane=replace(PLANE, ipv6=True, service_cidr="fd00:1:2::/108"))
KINDS = ("self-managed", "managed", "karpenter")
REGISTRATION = {
    "labels": {"team": "shop", "example.com/tier": "front", "node.kubernetes.io/role": "web"},
    "taints": [{"key": "dedicated", "value": "shop", "effect": "NoSchedule"}, {"key": "a", "effect": "NoExecute"}],
}
COMMANDS = [
    "echo \"${HOME}\" 'é' \N{RIGHT SINGLE QUOTATION MARK} `date` \\",
    "cat <<END\n--poolkeeper--\nMIME-Version: 1.0\n</powershell>\nEND",
]
LINUX_FILES = [{"path": "/etc/a b/c~d", "content": "a"}, {"path": "/etc/token", "content": "b", "encrypted": True}]
WINDOWS_FILES = [{"path": r"C:\a (b)\c~d", "content": "a"}, {"path": r"C:\token", "content": "b", "encrypted": True}]


def boot_document(pool, home=OWN_HOME):
    """Karpenter wraps what it is given, so for its pools this is only our share of the user data."""
    if pool.traits.provisions_for_pods:
        return node_class_spec(pool, home).get("userData", "")
    return user_data(pool, home).decode()


def boot_documents(family):
    """By name: each shape of user data that the family has."""
    windows = family.startswith("windows")
    shapes = {
        "plain": {},
        "commands": {"preBootstrapCommands": COMMANDS},
        "full": REGISTRATION
        | {
            "preBootstrapCommands": COMMANDS,
            "files": WINDOWS_FILES if windows else LINUX_FILES,
            "kubelet": {"evictionHard": {"memory.available": "5%"}} | ({} if windows else {"podPidsLimit": 4096}),
            "maxPods": 20,
        },
    }
    homes = {"ipv4": OWN_HOME} if windows else {"ipv4": OWN_HOME, "ipv6": IPV6_HOME}
    documents = {
        f"{family}-{kind}-{shape}-{network}": boot_document(spec(imageFamily=family, kind=kind, **fields), home)
        for kind in KINDS
        for shape, fields in shapes.items()
        for network, home in homes.items()
    }
    return {name: text for name, text in documents.items() if text}


def parts_of(document, media_type):
    parts = email.message_from_string(document).walk()
    return [part.get_payload() for part in parts if part.get_content_type() == media_type]
