"""A document's Kubernetes objects: their names, their order, and how two versions differ."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from poolkeeper.domain.model import Model

Manifest = dict[str, Any]

MOST = 200
_SECTION_BYTES = 256 * 1024  # an operation's item holds them
_DEFINITION = ("apiextensions.k8s.io", "CustomResourceDefinition")
FOUNDATIONS = ("Namespace", "CustomResourceDefinition")
# What others refer to comes first. Webhooks come last, or they would block the objects that serve them.
_STAGES = (
    FOUNDATIONS,
    ("ServiceAccount", "ConfigMap", "Secret", "ClusterRole", "Role", "PriorityClass", "StorageClass"),
    ("ClusterRoleBinding", "RoleBinding"),
    (),
    ("APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
)
_SET_BY_THE_SERVER = ("managedFields", "resourceVersion", "generation", "uid")
_SHAPES = {
    "apiVersion": (r"([a-z0-9][a-z0-9.-]{0,252}/)?v[a-z0-9]{1,62}", "apps/v1"),
    "kind": (r"[A-Z][A-Za-z0-9]{0,62}", "Deployment"),
    "metadata.name": (r"[A-Za-z0-9][\w.:@-]{0,252}", "web"),
    "metadata.namespace": (r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "shop"),
}


class Address(Model):
    """`namespace` means nothing for a kind that has none."""

    api_version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, manifest: Manifest) -> "Address":
        meta = manifest["metadata"]
        namespace = meta.get("namespace") or "default"
        return cls(api_version=manifest["apiVersion"], kind=manifest["kind"], namespace=namespace, name=meta["name"])

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def key(self) -> str:
        """The same through a change of API version."""
        return f"{self.group}/{self.kind}/{self.namespace}/{self.name}"

    @property
    def as_workload(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"

    @property
    def stage(self) -> int:
        return next((number for number, kinds in enumerate(_STAGES) if self.kind in kinds), _STAGES.index(()))

    def holds(self, manifest: Manifest) -> bool:
        """Whether Kubernetes would delete that object along with this one."""
        if (self.group, self.kind) == _DEFINITION:
            other, (plural, _, group) = Address.of(manifest), self.name.partition(".")
            kind = other.kind.lower()
            return group == other.group and plural in (kind, f"{kind}s", f"{kind}es", f"{kind[:-1]}ies")
        return (self.group, self.kind, self.name) == ("", "Namespace", manifest["metadata"].get("namespace"))

    def __str__(self) -> str:
        return f"{self.kind} {self.name if self.namespace == 'default' else f'{self.namespace}/{self.name}'}"


class KeptManifest(Model):
    address: Address
    digest: str = ""  # empty until it has been applied
    uid: str = ""
    made: bool = False  # else it was there before, and stays


def _manifest(manifest: Manifest) -> Manifest:
    if manifest.get("kind") == "List":
        raise ValueError("is a List; give its items one by one")
    meta = manifest["metadata"] if isinstance(manifest.get("metadata"), dict) else {}
    given = {**manifest, "metadata.name": meta.get("name"), "metadata.namespace": meta.get("namespace") or "default"}
    for name, (pattern, example) in _SHAPES.items():
        if not isinstance(given.get(name), str) or not re.fullmatch(pattern, given[name], re.ASCII):
            raise ValueError(f"needs its {name}, such as {example}")
    if theirs := [name for name in _SET_BY_THE_SERVER if name in meta and name != "generation"]:
        raise ValueError(f"has metadata.{theirs[0]}, which the API server sets; leave it out")
    if manifest["kind"] == "Secret" and (manifest.get("data") or manifest.get("stringData")):
        raise ValueError(
            "is a Secret with content, and documents are stored and shown in plans. "
            "Apply it yourself, or name it through an operator such as External Secrets"
        )
    return manifest


def _section(manifests: list[Manifest]) -> list[Manifest]:
    counts = Counter(Address.of(manifest).key for manifest in manifests)
    if twice := [address for address in map(Address.of, manifests) if counts[address.key] > 1]:
        raise ValueError(f"has {twice[0]} twice")
    if (size := len(json.dumps(manifests, separators=(",", ":")))) > _SECTION_BYTES:
        raise ValueError(
            f"has {size} bytes as JSON, and the limit is {_SECTION_BYTES}; leave the rest to a GitOps tool"
        )
    return manifests


Manifests = Annotated[
    list[Annotated[Manifest, AfterValidator(_manifest)]], Field(max_length=MOST), AfterValidator(_section)
]


def rests_on(manifest: Manifest, foundation: Manifest) -> bool:
    """Whether it is in that namespace, or of the kind that is defined there."""
    one, base, spec = Address.of(manifest), Address.of(foundation), foundation.get("spec")
    if (base.group, base.kind) == _DEFINITION and isinstance(spec, dict) and isinstance(spec.get("names"), dict):
        return (spec.get("group"), spec["names"].get("kind")) == (one.group, one.kind)
    return base.kind == "Namespace" and manifest["metadata"].get("namespace") == base.name


def differences(live: Manifest, wanted: Manifest) -> list[tuple[str, Any, Any]]:
    """The path, old value and new value of each field that differs."""

    def own_part(found: Manifest) -> Manifest:
        meta = {name: value for name, value in found["metadata"].items() if name not in _SET_BY_THE_SERVER}
        return {**found, "metadata": meta, "status": None}

    return list(_walk("", own_part(live), own_part(wanted)))


def _walk(path: str, before: Any, after: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in sorted(before.keys() | after.keys()):
            yield from _walk(f"{path}.{name}", before.get(name), after.get(name))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from _walk(f"{path}[{index}]", *pair)
    elif before != after:
        yield path, before, after
