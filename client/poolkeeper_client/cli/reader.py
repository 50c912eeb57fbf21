"""From a tree to plain values.

YAML guesses a value's type from its looks, which turns the label `1.30` into 1.3 and `no` into false. Here the
field decides instead: where the request has text, the value is the text as it was typed.
"""

import json
import re
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

import yaml

from poolkeeper.domain import limits
from poolkeeper_client.cli.trees import JSON_NUMBER, MOST_MIB, TAG, at, line_of
from poolkeeper_client.cli.values import Values, refuse_references

Entries = dict[str, tuple[yaml.Node, yaml.Node]]

# The path of every field is kept, so a long one would be kept again for each value below it.
_LONGEST_PATH = 1000
_KINDS = ("map", "seq", "str", "null", "bool", "int", "float", "timestamp", "value", "merge")
_TAGS = {JSON_NUMBER, *(TAG + name for name in _KINDS)}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WHOLE_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]{0,8})\.[0-9]{0,5}[1-9]")
# A Kubernetes object has no shape here. These fields are text in every kind that has them.
_KUBERNETES_TEXT = re.compile(
    r"manifests\[\d+\]\.(.*\.)?(metadata\.(name|namespace)|(labels|annotations|matchLabels|nodeSelector)\.[^[]+"
    r"|env\[\d+\]\.value|tolerations\[\d+\]\.value|(args|command|matchExpressions\[\d+\]\.values)\[\d+\])"
)
_KUBERNETES_MODE = re.compile(r"manifests\[\d+\]\..*\.(defaultMode|mode)")
_TEXT_MAPS = {"ConfigMap": ("data",), "StorageClass": ("parameters",)}

_fields_of = cache(get_type_hints)


class Reader:
    """`lines` has the line of each field, under the name that the API's violations give it."""

    def __init__(self, values: Values | None = None) -> None:
        self.lines: dict[str, int] = {}
        self._values = values
        self._within_value = False
        self._count = self._characters = 0

    def value(self, node: yaml.Node, shape: Any, path: str = "") -> Any:
        self._spend(node)
        if node.tag not in _TAGS:
            raise at(node, f"the tag {node.tag} means nothing here. If it is text, put it in quotes")
        if len(path) > _LONGEST_PATH and isinstance(node, yaml.CollectionNode):
            raise at(node, f"it is nested too deeply, or the keys above it have over {_LONGEST_PATH:,} characters")
        if isinstance(node, yaml.MappingNode):
            return self.map(self.entries(node), shape, path)
        if isinstance(node, yaml.SequenceNode):
            inner = get_args(shape)[0] if get_origin(shape) is list else Any
            return [self._placed(item, item, inner, f"{path}[{index}]") for index, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        if self._values and not self._within_value and (whole := self._values.whole(node)):
            return self._named_value(node, whole, shape, path)
        text = self._text(node)
        self._spend(node, len(text))
        return _scalar(node, text, shape, path)

    def map(self, entries: Entries, shape: Any, path: str = "") -> dict[str, Any]:
        known: dict[str, Any] = _fields_of(shape) if is_typeddict(shape) else {}
        if re.fullmatch(r"manifests\[\d+\]", path) and "kind" in entries:
            known = dict.fromkeys(_TEXT_MAPS.get(str(entries["kind"][1].value), ()), dict[str, str])
        other = get_args(shape)[1] if get_origin(shape) is dict else Any
        return {
            name: self._placed(key, item, known.get(name, other), f"{path}.{name}" if path else name)
            for name, (key, item) in entries.items()
        }

    def entries(self, node: yaml.Node) -> Entries:
        if not isinstance(node, yaml.MappingNode):
            raise at(node, "this must be a map")
        own: Entries = {}
        merged: Entries = {}
        for key, item in node.value:
            self._spend(node)
            if key.tag == f"{TAG}merge":
                for source in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    self._spend(node)
                    merged = self.entries(source) | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise at(key, "a key must be text. Is there a {{ template }} that was not filled in?")
            elif (name := self._text(key)) in own:
                raise at(key, f"the key {name!r} appears twice, first on line {line_of(own[name][0])}. Keep one")
            else:
                self._spend(key, len(name))
                own[name] = key, item
        return merged | own

    def _placed(self, place: yaml.Node, node: yaml.Node, shape: Any, path: str) -> Any:
        if not self._within_value:
            self.lines[path] = line_of(place)
        return self.value(node, shape, path)

    def _named_value(self, reference: yaml.Node, value: yaml.Node, shape: Any, path: str) -> Any:
        self._within_value = True
        try:
            return self.value(value, shape, path)
        except ValueError as error:
            # The value may be from the command line or another file, so its own line would mislead.
            raise at(reference, f"{reference.value}: {str(error).partition(': ')[2]}") from None
        finally:
            self._within_value = False

    def _text(self, node: yaml.ScalarNode) -> str:
        if self._within_value:
            refuse_references(node)
        return self._values.fill(node) if self._values else str(node.value)

    def _spend(self, node: yaml.Node, characters: int = 0) -> None:
        self._count, self._characters = self._count + (not characters), self._characters + characters
        if self._count > limits.BODY_VALUES or self._characters > limits.FILE_BYTES:
            most = f"{limits.BODY_VALUES:,} values or {MOST_MIB} MiB of text"
            raise at(node, f"with its aliases written out, the file has over {most}")


def _scalar(node: yaml.ScalarNode, text: str, shape: Any, path: str) -> object:
    field = path.rpartition(".")[2]
    if node.style and not (text and shape in (bool, int, int | str)):
        return text
    if node.tag == f"{TAG}null":
        return None
    if shape is Any:
        return _by_its_looks(node, text, path)
    if shape is bool:
        if text.lower() not in _BOOLEANS:
            raise at(node, f"{field} must be true or false, not {text!r}")
        return _BOOLEANS[text.lower()]
    # Programs that have only one type of number write 2.0.
    if shape in (int, int | str) and _WHOLE_NUMBER.fullmatch(whole := text.removesuffix(".0")):
        return int(whole)
    if shape in (int, int | str) and re.fullmatch("0[0-9]+", text):
        raise at(node, f"{field}: {text} is octal to some tools and decimal to others. Drop the leading zero")
    if shape is int:
        raise at(node, f"{field} must be a whole number in plain digits, not {text!r}")
    return text


def _by_its_looks(node: yaml.ScalarNode, text: str, path: str) -> object:
    """A number or a switch only where that loses nothing of what was typed."""
    if _KUBERNETES_TEXT.fullmatch(path):
        return text
    if _KUBERNETES_MODE.fullmatch(path) and re.fullmatch("0o?[0-7]{1,4}", text):
        return int(text, 8)
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    if node.tag == JSON_NUMBER or _FRACTION.fullmatch(text):
        return json.loads(text)
    return _BOOLEANS[text.lower()] if text.lower() in ("true", "false") else text
