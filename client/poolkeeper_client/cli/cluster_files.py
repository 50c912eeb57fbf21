"""Reading clusters' files: their documents, their values, and the Kubernetes objects that follow them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from poolkeeper_client.cli.documents import Source
from poolkeeper_client.cli.overlay import listed, overlay, pairs
from poolkeeper_client.cli.reader import Entries, Reader
from poolkeeper_client.cli.terminal import tell
from poolkeeper_client.cli.trees import TAG, at, line_of, name_of, read_trees, reading
from poolkeeper_client.cli.values import NAME, Values
from poolkeeper_client.cluster_bodies import ClusterDocument
from poolkeeper_client.errors import UsageError

Nodes = dict[str, yaml.Node]

_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass
class _Part:
    """One cluster of a file."""

    tree: yaml.Node
    objects: list[yaml.Node]


@dataclass
class DocumentFlags:
    file: Annotated[
        Path | None,
        typer.Option("--file", "-f", metavar="FILE", help="Cluster documents: a file, a folder, or - for stdin."),
    ] = None
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="For ${values.NAME}. Repeatable.")
    ] = None
    values: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A map of values. Repeatable.")] = None
    cluster: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this one of several. Repeatable.")] = (
        None
    )
    accept: Annotated[
        list[str] | None, typer.Option(metavar="CODE", help="Go ahead despite this harm, such as DataLoss. Repeatable.")
    ] = None
    in_window: Annotated[bool | None, typer.Option(help="Work only within each cluster's maintenance windows.")] = None

    def read(self) -> list[Source]:
        """The chosen clusters, in the order in which they are to be applied. Each has a name of its own."""
        if not self.file:
            raise UsageError("Give the cluster document with -f FILE, or a folder of them with -f FOLDER.")
        given, sources = self._given(), []
        known: set[str] = set()
        for file in _documents_in(self.file, self.values or []) if self.is_folder else [self.file]:
            with reading(name := name_of(file)):
                sources += [_source(name, part, given, known) for part in _parts(read_trees(file))]
        if unknown := sorted(given.keys() - known):
            raise UsageError(f"{name_of(self.file)} neither defines nor uses the value {unknown[0]}. Is it misspelt?")
        sources = self._chosen(sources, name_of(self.file))
        _require_distinct_names(sources)
        options = {"accept": listed(self.accept) or None, "inWindow": self.in_window}
        for source in sources:
            source.document.update(overlay(source.document, {"options": options}))
        return sources

    @property
    def is_folder(self) -> bool:
        return self.file is not None and str(self.file) != "-" and os.path.isdir(self.file)

    def are_several(self, sources: list[Source]) -> bool:
        """A folder counts as several even while it holds one, so that a pipeline's JSON keeps its shape."""
        return len(sources) > 1 or (self.is_folder and not self.cluster)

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

    def _chosen(self, sources: list[Source], place: str) -> list[Source]:
        names = [source.document.get("name") for source in sources]
        if missing := [name for name in self.cluster or [] if name not in names]:
            raise UsageError(f"{place} has no cluster {missing[0]}, only {', '.join(map(str, names))}.")
        return [source for source in sources if not self.cluster or source.document.get("name") in self.cluster]


def _documents_in(folder: Path, values: list[Path]) -> list[Path]:
    """By name, with numbers in their own order, so that 2-staging comes before 10-prod."""
    with reading(str(folder)):
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    entries.sort(key=lambda entry: (re.sub("[0-9]+", lambda digits: digits[0].zfill(20), entry.name.lower()), entry))
    for entry in filter(Path.is_dir, entries):
        tell(f"{entry} is a folder, and is not read.", "yellow")
    value_files = {file.resolve() for file in values}
    files = [entry for entry in entries if entry.suffix.lower() in _SUFFIXES and not entry.is_dir()]
    files = [file for file in files if file.resolve() not in value_files and not file.name.endswith(".schema.json")]
    if not files:
        raise UsageError(f"The folder {folder} has no cluster document: no file ends in {', '.join(_SUFFIXES)}.")
    return files


def _require_distinct_names(sources: list[Source]) -> None:
    seen: dict[str, Source] = {}
    for before, source in zip([None, *sources], sources, strict=False):
        if not isinstance(name := source.document.get("name"), str) or not name:
            if before and before.name == source.name:
                raise UsageError(f"{source.where('')}: a second document begins. Put all of a cluster into one.")
            raise UsageError(f"{source.where('name') or source.name}: name: is required, and names the cluster.")
        if (first := seen.setdefault(name, source)) is not source:
            raise UsageError(
                f"{source.where('name')}: cluster {name} has a document already, at {first.where('name')}. "
                "Put all of a cluster into one."
            )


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
