"""From a file's bytes to its documents, as trees that still know each value's text and line.

PyYAML reads YAML and JSON alike. The json module would lose the lines, and the zero of 1.30.
"""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from poolkeeper.domain import limits
from poolkeeper_client.errors import UsageError

TAG = "tag:yaml.org,2002:"
JSON_NUMBER = "json-number"
MOST_MIB = limits.FILE_BYTES // 2**20
_TOO_MANY_VALUES = f"it has over {limits.BODY_VALUES:,} keys and values, which is more than a request takes"
# PyYAML's own parser gives up long before this depth, and libyaml's would only get slow.
_DEPTH_COUNTED = 1000
_PASTED_SPACE = re.compile(r"^ *(-|(- )?[\w./-]+: ?)?\xa0", re.MULTILINE)
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def name_of(file: Path) -> str:
    return "stdin" if str(file) == "-" else str(file)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Whatever is wrong with the file becomes one line that names it."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UsageError(f"{name}: line {line}: this is not UTF-8 or UTF-16. Save the file as UTF-8.") from error
    except json.JSONDecodeError as error:
        where, found = f"line {error.lineno}, column {error.colno}", error.doc[error.pos :][:12]
        hint = "JSON allows no comments and no trailing commas"
        raise UsageError(f"{name}: {where}: not JSON at {found!r}: {error.msg} ({hint}).") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{name}: {_in_one_line(error)}.") from error
    except RecursionError:
        raise UsageError(f"{name}: it is nested too deeply, or an alias holds itself.") from None
    except ValueError as error:
        raise UsageError(f"{name}: {error}.") from error


def read_trees(file: Path) -> list[yaml.MappingNode]:
    """At least one; empty documents are passed over."""
    text = re.sub("\r\n?", "\n", _read_text(file))
    if text.lstrip().startswith("```"):
        raise ValueError("it begins with a Markdown fence. Remove the two lines of backticks")
    _refuse_dense_text(text)
    if file.suffix.lower() == ".json" and text.strip():
        # YAML would take a mistake, such as a // comment, for text.
        json.loads(text, parse_int=str)
    trees = _compose(text)
    if not trees:
        raise ValueError("it is empty")
    if stray := next((tree for tree in trees if not isinstance(tree, yaml.MappingNode)), None):
        raise at(stray, "it must be a map of fields, one `field: value` to a line")
    return [tree for tree in trees if isinstance(tree, yaml.MappingNode)]


def at(node: yaml.Node, message: str) -> ValueError:
    return ValueError(f"line {line_of(node)}: {message}")


def line_of(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _read_text(file: Path) -> str:
    if str(file) == "-":
        raw = sys.stdin.buffer.read(limits.FILE_BYTES + 1)
    else:
        with file.open("rb") as stream:
            raw = stream.read(limits.FILE_BYTES + 1)
    if len(raw) > limits.FILE_BYTES:
        raise ValueError(f"it is larger than {MOST_MIB} MiB, and a request is at most {limits.BODY_BYTES // 2**20} MiB")
    # YAML tells its encodings apart as JSON does: by a byte-order mark, or by where the zero bytes are.
    return raw.decode(json.detect_encoding(raw))


def _refuse_dense_text(text: str) -> None:
    """libyaml counts far faster than `_Loader`, which has the last word on any text that libyaml cannot read."""
    if len(text) <= limits.BODY_VALUES or not yaml.__with_libyaml__:
        return
    values = depth = 0
    with suppress(yaml.YAMLError, UnicodeError):
        for event in yaml.parse(text, yaml.CSafeLoader):
            values += isinstance(event, yaml.NodeEvent)
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if values > limits.BODY_VALUES:
                raise ValueError(_TOO_MANY_VALUES)
            if depth > _DEPTH_COUNTED:
                return


def _compose(text: str) -> list[yaml.Node]:
    if pasted := _PASTED_SPACE.search(text):
        line = text.count("\n", 0, pasted.end()) + 1
        raise ValueError(f"line {line}: a no-break space, which YAML takes for a letter. Type the line's spaces again")
    try:
        return [node for node in yaml.compose_all(text, _Loader) if node.tag != f"{TAG}null"]
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ValueError(f"line {line}: the control character #x{error.character:02x}. Remove it") from None


class _Loader(yaml.SafeLoader):
    """PyYAML follows YAML 1.1, which differs from JSON in tabs, strings and numbers. This closes those gaps."""

    _values = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Each node takes about a kilobyte of memory, so they are counted as they are made."""
        self._values += 1
        if self._values > limits.BODY_VALUES:
            raise ValueError(_TOO_MANY_VALUES)
        return super().compose_node(parent, index)

    def scan_to_next_token(self) -> None:
        """A tab is white space wherever indentation means nothing: within brackets, and around the outermost ones."""
        super().scan_to_next_token()
        while self.peek() == "\t" and (self.flow_level or self.indent < 0):
            self.forward()
            super().scan_to_next_token()

    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        """A string that is valid JSON has JSON's meaning. PyYAML leaves the escapes of an emoji as two halves."""
        start = self.pointer
        token: yaml.ScalarToken = super().scan_flow_scalar(style)
        with suppress(json.JSONDecodeError):
            token.value = json.loads(self.buffer[start : self.pointer])
        return token

    def compose_document(self) -> yaml.Node | None:
        """JSON puts all text in quotes, so there a bare 1.0 or 1e-07 is a number. In YAML it may be meant as text."""
        self._bare: list[yaml.ScalarNode] = []
        tree = super().compose_document()
        if isinstance(tree, yaml.MappingNode) and tree.flow_style and all(_is_quoted(key) for key, _ in tree.value):
            for node in self._bare:
                if node.value in ("NaN", "Infinity", "-Infinity"):
                    raise at(node, f"{node.value} is not a number")
                if _JSON_NUMBER.fullmatch(node.value):
                    node.tag = JSON_NUMBER
        return tree

    def compose_scalar_node(self, anchor: dict[Any, yaml.Node]) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        if not node.style:
            self._bare.append(node)
        return node


def _is_quoted(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.style == '"'


def _in_one_line(error: yaml.YAMLError) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not (mark := error.problem_mark):
        return f"not YAML: {str(error).splitlines()[0]}"
    hint = ". Use spaces, not tabs" if "'\\t'" in str(error.problem) else ""
    if mark.buffer and mark.buffer.startswith("{values.", mark.pointer):
        hint = ". Within [ ] or { }, put a ${values.NAME} in quotes"
    said = ", ".join(filter(None, [error.context, error.problem]))
    return f"line {mark.line + 1}, column {mark.column + 1}: not YAML: {said}{hint}"
