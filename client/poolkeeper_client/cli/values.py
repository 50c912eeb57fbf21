"""`${values.NAME}`, which lets one document serve several clusters. Any other `${...}` is text."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

import yaml

from poolkeeper.domain import limits
from poolkeeper_client.cli.trees import TAG, at

NAME = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_REFERENCE = re.compile(r"(\$?)\$\{\s*values\.([^}\s]*)\s*(\}?)")


class Values:
    def __init__(self, nodes: Mapping[str, yaml.Node]) -> None:
        self._nodes = nodes
        self.used: set[str] = set()

    def whole(self, node: yaml.ScalarNode) -> yaml.Node | None:
        """What takes the place of a scalar that is one reference and nothing else. It may be a list or a map."""
        found = _REFERENCE.fullmatch(node.value)
        return self._named(node, found) if found and not found[1] else None

    def fill(self, node: yaml.ScalarNode) -> str:
        size = len(node.value)

        def text_of(found: re.Match[str]) -> str:
            nonlocal size
            if found[1]:
                return found[0][1:]
            value = self._named(node, found)
            if not isinstance(value, yaml.ScalarNode):
                raise at(node, f"the value {found[2]} is a list or a map, so it cannot be a part of a text")
            if (size := size + len(value.value)) > limits.FILE_BYTES:
                raise at(node, "with its values filled in, this is larger than 4 MiB")
            refuse_references(value)
            return str(value.value)

        return _REFERENCE.sub(text_of, node.value)

    def _named(self, node: yaml.Node, found: re.Match[str]) -> yaml.Node:
        if not found[3]:
            raise at(node, f"{found[0].strip()} lacks its closing brace")
        value = self._nodes.get(name := found[2])
        if value is None:
            nearest = difflib.get_close_matches(name[:100], list(self._nodes), n=1, cutoff=0)
            hint = f"; the nearest is {nearest[0]}" if nearest else ""
            raise at(node, f"there is no value {name}{hint}. Define it under values, or give --set {name}=...")
        if value.tag == f"{TAG}null":
            raise at(node, f"the value {name} has no default. Give --set {name}=...")
        self.used.add(name)
        return value


def refuse_references(node: yaml.ScalarNode) -> None:
    if _REFERENCE.search(node.value):
        raise at(node, "a value cannot refer to another value")


def escaped(thing: Any) -> Any:
    """So that it reads back as it is."""
    if isinstance(thing, dict):
        return {escaped(key): escaped(value) for key, value in thing.items()}
    if isinstance(thing, list):
        return [escaped(item) for item in thing]
    return re.sub(r"\$(?=\{\s*values\.)", "$$", thing) if isinstance(thing, str) else thing
