"""Files that a node fetches at boot, as they are asked for and as they are stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Protocol

from pydantic import Field

from poolkeeper.domain.model import Input, Model, Unset, like

# An encrypted file's object starts with a line of secret salt, so its digest says nothing about the content.
SALT_LINE_BYTES = 65

_Source = Annotated[
    str,
    like(
        r"arn:aws[a-z-]*:(secretsmanager:[a-z0-9-]{1,32}:[0-9]{12}:secret:|ssm:[a-z0-9-]{1,32}:[0-9]{12}:parameter/)"
        r"[A-Za-z0-9/_+=.@-]{1,512}",
        "the ARN of a Secrets Manager secret or of an SSM parameter",
    ),
]


class FileInput(Input):
    path: Annotated[str, Field(max_length=200)]
    content: str | None = Field(None, repr=False)
    content_base64: Annotated[str | None, Unset] = Field(None, repr=False)
    content_from: Annotated[_Source | None, Unset] = None
    digest: Annotated[Annotated[str, like("[0-9a-f]{64}", "the digest that a read gave")] | None, Unset] = None
    permissions: Annotated[Annotated[str, like("0?[0-7]{3}", "'0644'")] | None, Unset] = None
    encrypted: bool | None = None


class File(Model):
    path: str
    permissions: str | None = None
    encrypted: bool
    digest: str = Field(description="Send it back in place of the content to keep the file")
    content: str | None = Field(None, description="Only of small text files that are not encrypted")
    content_from: str | None = None

    def key(self, pool: str) -> str:
        return folder(pool, self.encrypted) + self.digest


def folder(pool: str, encrypted: bool) -> str:
    return f"{'encrypted' if encrypted else 'plain'}/{pool}/"


class FileStore(Model):
    """The bucket and keys in a cluster's stack."""

    bucket: str
    key_arn: str | None = None
    salt_key_arn: str | None = None

    @classmethod
    def from_outputs(cls, outputs: Mapping[str, str]) -> "FileStore":
        return cls(
            bucket=outputs["FilesBucket"], key_arn=outputs.get("FilesKeyArn"), salt_key_arn=outputs.get("SaltKeyArn")
        )


@dataclass(frozen=True)
class Upload:
    key: str
    encrypted: bool
    body: bytes = field(repr=False)


@dataclass(frozen=True)
class Fetched:
    secret: bool
    content: bytes = field(repr=False)


class Unreadable(Exception):
    """A secret or parameter cannot be read, and trying again would not help."""


class FileSource(Protocol):
    def fetch(self, arn: str) -> Fetched: ...
    def salt(self, message: bytes) -> str | None:
        """64 hex digits, the same for one message and unknowable without the cluster's key. None if it has none."""
