"""Reading a cluster's file: its document, its values, and the Kubernetes objects that follow it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from poolkeeper_client.cli.documents import Source
from poolkeeper_client.cli.overlay import listed, overlay, pairs
from poolkeeper_client.cli.reader import Entries, Reader
from poolkeeper_client.cli.trees import TAG, at, line_of, name_of, read_trees, reading
from poolkeeper_client.cli.values import NAME, Values
from poolkeeper_client.cluster_bodies import ClusterDocument
from poolkeeper_client.errors import UsageError

Nodes = dict[str, yaml.Node]


@dataclass
class _Part:
    """One cluster of a file."""

    tree: yaml.Node
    objects: list[yaml.Node]


@dataclass
class DocumentFlags:
    file: Annotated[
        Path | None, typer.Option("--file", "-f", metavar="FILE", help="The cluster document; - for stdin.")
    ] = None
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="For ${values.NAME}. Repeatable.")
    ] = None
    values: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A map of values. Repeatable.")] = None
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="Which one, if the file has several.")] = None
    accept: Annotated[
        list[str] | None, typer.Option(metavar="CODE", help="Go ahead despite this harm, such as DataLoss. Repeatable.")
    ] = None

    def read(self) -> Source:
        if not self.file:
            raise UsageError("Give the cluster document with -f FILE.")
        given, name = self._given(), name_of(self.file)
        known: set[str] = set()
        with reading(name):
            parts = _parts(read_trees(self.file))
            sources = [_source(name, part, given, known) for part in parts]
        if unknown := sorted(given.keys() - known):
            raise UsageError(f"{name} neither defines nor uses the value {unknown[0]}. Is it misspelt?")
        source = self._chosen(sources)
        if codes := listed(self.accept):
            source.document.update(overlay(source.document, {"options": {"accept": codes}}))
        return source

    def _given(self) -> Nodes:
        """Later files win over earlier ones, and --set over all."""
        given: Nodes = {}
        for file in self.values or []:
            with reading(name_of(file)):
                for tree in read_trees(file):
                    given |= _named(tree)
        for name, text in pairs("--set", self.settings).items():
            given[name] = yaml.ScalarNode(f"{TAG}str", text, yaml.Mark("", 0, 0, 0, None, 0))
        return given

    def _chosen(self, sources: list[Source]) -> Source:
        wanted = [source for source in sources if self.cluster in (None, source.document.get("name"))]
        if len(wanted) == 1:
            return wanted[0]
        names = ", ".join(str(source.document.get("name")) for source in sources)
        if not wanted:
            raise UsageError(f"{sources[0].name} has no cluster {self.cluster}, only {names}.")
        if wanted[0].document.get("name") == wanted[1].document.get("name") or "name" not in wanted[1].document:
            raise UsageError(f"{wanted[1].where('')}: a second document begins. Put all of a cluster into one.")
        raise UsageError(f"{wanted[1].where('')}: a second document begins. Choose one of {names} with --cluster.")


def _parts(trees: list[yaml.MappingNode]) -> list[_Part]:
    parts: list[_Part] = []
    for tree in trees:
        entries = Reader().entries(tree)
        if not {"apiVersion", "kind"} <= entries.keys():
            parts.append(_Part(tree, []))
        elif str(entries["apiVersion"][1].value).startswith("eksctl.io/"):
            raise at(tree, "this is an eksctl ClusterConfig. `poolkeeper convert` makes a cluster document of it")
        elif not parts:
            raise at(tree, "this is a Kubernetes object. Begin with the cluster's document; its objects may follow")
        else:
            parts[-1].objects.append(tree)
    return parts


def _source(name: str, part: _Part, given: Nodes, known: set[str]) -> Source:
    own = Reader().entries(part.tree).get("values")
    defined = _named(own[1]) if own and own[1].tag != f"{TAG}null" else {}
    values = Values(defined | given)
    reader = Reader(values)
    reader.lines[""] = line_of(part.tree)
    document = reader.map(_sent(reader.entries(part.tree)), ClusterDocument)
    for tree in part.objects:
        manifests = document["manifests"] = document.get("manifests") or []
        if not isinstance(manifests, list):
            raise ValueError(f"line {reader.lines['manifests']}: manifests must be a list")
        reader.lines[path := f"manifests[{len(manifests)}]"] = line_of(tree)
        manifests.append(reader.value(tree, Any, path))
    known |= defined.keys() | values.used
    return Source(document, name, reader.lines)


def _sent(entries: Entries) -> Entries:
    """An `x-` key is a place for anchors, and `$schema` is for editors."""
    return {key: entry for key, entry in entries.items() if key not in ("values", "$schema") and key[:2] != "x-"}


def _named(tree: yaml.Node) -> Nodes:
    entries = Reader().entries(tree)
    if wrong := next((key for name, (key, _) in entries.items() if not NAME.fullmatch(name)), None):
        raise at(wrong, f"a value's name has only letters, digits, - and _, unlike {wrong.value!r}")
    return {name: node for name, (_, node) in entries.items()}
