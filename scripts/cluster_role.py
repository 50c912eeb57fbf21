"""Writes templates/cluster-role.yaml from the objects that a registration installs."""

from pathlib import Path

import yaml

from poolkeeper.kube.pod_policy import OPTIONAL
from poolkeeper.kube.rbac import manifests

_HEADER = f"""\
# All that Poolkeeper may do in a cluster. Apply it before you register, and no cluster admin is borrowed.
#
# The objects with the label {OPTIONAL} let a pod's successor start before the pod stops. They are the right
# to patch pods, and the policy that confines it. Never apply that right without its policy. To leave both out:
#   kubectl apply -f templates/cluster-role.yaml -l '!{OPTIONAL}'
#
# `python -m scripts.cluster_role` writes this file.
"""


class _Readable(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        """An expression is folded, so that its quotes need no escapes."""
        is_expression = "variables." in data or "request." in data
        return self.represent_scalar("tag:yaml.org,2002:str", data, ">" if is_expression else None)


_Readable.add_representer(str, _Readable.represent_str)


def main() -> None:
    documents = yaml.dump_all(manifests(), Dumper=_Readable, sort_keys=False, default_flow_style=None, width=100)
    (Path(__file__).parents[1] / "templates/cluster-role.yaml").write_text(_HEADER + documents)


if __name__ == "__main__":
    main()
