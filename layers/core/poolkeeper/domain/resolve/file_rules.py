"""From the files of a request to what the pool stores of them, and what must be uploaded."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from poolkeeper.domain import limits
from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.pool.families import System
from poolkeeper.domain.pool.files import File, FileInput, FileSource, Unreadable, Upload
from poolkeeper.domain.resolve.resolution import Resolution, ResolveContext, Resolving

_LINUX_PATH = re.compile(r"(/(?!\.\.?(/|$))[A-Za-z0-9 _.@+=:,~-]+)+")
_WINDOWS_PATH = re.compile(r"[A-Za-z]:(\\(?!\.\.?(\\|$))[A-Za-z0-9 _.@+=,~()-]+)+")
_INLINE = ("content", "contentBase64")


def resolve_files(pool: Resolving, system: System) -> list[File]:
    kept = (pool.current and pool.current.files) or []
    if pool.fields.files is None:
        return kept
    files: dict[str, File] = {}
    room = limits.READ_BACK_BYTES
    for index, entry in enumerate(pool.fields.files):
        try:
            _check_place(entry, system, list(files))
            file = _kept(entry, kept) or _new(pool.name, entry, pool.context, pool.result)
        except (ValueError, Unreadable) as error:
            pool.result.complain(f"files[{index}]", str(error))
            continue
        mode = None if system == "windows" else entry.permissions or ("0600" if file.encrypted else "0644")
        size = len(json.dumps(file.content or ""))
        content, room = (file.content, room - size) if size <= room else (None, room)
        update = {"path": entry.path, "permissions": mode and mode.zfill(4), "content": content}
        files[entry.path] = file.model_copy(update=update)
    return [files[path] for path in sorted(files)]


def refuse_inline_secrets(body: Document) -> None:
    """For the doors whose input AWS keeps: execution history, event archives and dead-letter queues."""
    message = "would be kept in the event or the execution's history; name it by contentFrom, or use the HTTP API"
    Invalid.raise_for((path, message) for path in _inline_secrets(body))


def has_inline_secrets(body: Document) -> bool:
    return any(_inline_secrets(body))


def _inline_secrets(value: Any, path: str = "body") -> Iterator[str]:
    if not isinstance(value, dict):
        return
    for key, inner in value.items():
        yield from _inline_secrets(inner, f"{path}.{key}")
        for index, entry in enumerate(inner if key == "files" and isinstance(inner, list) else []):
            if isinstance(entry, dict) and entry.get("encrypted"):
                yield from (f"{path}.files[{index}].{name}" for name in _INLINE if entry.get(name))


def _check_place(entry: FileInput, system: System, taken: list[str]) -> None:
    windows = system == "windows"
    if not (_WINDOWS_PATH if windows else _LINUX_PATH).fullmatch(entry.path):
        example = r"C:\ProgramData\app.conf" if windows else "/etc/app.conf"
        raise ValueError(f"the path must look like {example}: absolute, in plain characters, without '..'")
    if windows and entry.permissions:
        raise ValueError("Windows has no permission bits; an encrypted file is open to administrators only")
    for other in taken:
        pair = (path.lower().replace("\\", "/") if windows else path for path in (entry.path, other))
        short, long = sorted(pair, key=len)
        if f"{long}/".startswith(f"{short}/"):
            raise ValueError(f"the path collides with {other}")


def _kept(entry: FileInput, kept: Sequence[File]) -> File | None:
    """A file that was read and sent back. Only this pool's own digests count, so none leads to another's content."""
    emptied = entry.content == "" and not entry.encrypted  # an encrypted file is read without any, so there it is unset
    if entry.content or emptied or entry.content_base64 or not entry.digest:
        return None
    alike = (f for f in kept if f.digest == entry.digest and entry.encrypted in (None, f.encrypted))
    found = sorted(alike, key=lambda file: file.path != entry.path)
    same = next((file for file in found if entry.content_from in (None, file.content_from)), None)
    if not same and not entry.content_from:
        raise ValueError("the pool has no file with this digest and encryption; send the content")
    return same


def _new(pool: str, entry: FileInput, context: ResolveContext, result: Resolution) -> File:
    assert context.files
    content, encrypted = _content(entry, context, context.files)
    if encrypted:
        if not (salt := context.files.salt(f"{pool}\n".encode() + content)):
            remedy = f"register it again (PUT /v1/clusters/{context.cluster}) with encryptedFiles: true, which adds two"
            raise ValueError(f"the cluster has no KMS keys for encrypted files; {remedy}")
        content = f"{salt}\n".encode() + content
    file = File(
        path=entry.path,
        encrypted=encrypted,
        digest=hashlib.sha256(content).hexdigest(),
        content=None if encrypted or entry.content_from else entry.content,
        content_from=entry.content_from,
    )
    result.uploads.append(Upload(file.key(pool), encrypted, content))
    return file


def _content(entry: FileInput, context: ResolveContext, source: FileSource) -> tuple[bytes, bool]:
    if sum(map(bool, (entry.content, entry.content_base64, entry.content_from))) > 1:
        raise ValueError("give only one of content, contentBase64 and contentFrom")
    if entry.content_from:
        _check_source(entry.content_from, context)
        fetched = source.fetch(entry.content_from)
        if fetched.secret and entry.encrypted is False:
            raise ValueError("contentFrom names a secret, so encrypted cannot be false")
        return fetched.content, entry.encrypted is not False
    if entry.content_base64:
        try:
            return base64.b64decode("".join(entry.content_base64.split()), validate=True), bool(entry.encrypted)
        except ValueError:
            raise ValueError("contentBase64 is not base64") from None
    if entry.content is None:
        raise ValueError("needs content, contentBase64 or contentFrom")
    return entry.content.encode(), bool(entry.encrypted)


def _check_source(arn: str, context: ResolveContext) -> None:
    """Poolkeeper reads it with its own rights, so its owner must have offered it to this cluster, by its name."""
    _, partition, _, region, account, _ = context.control_plane.arn.split(":", 5)
    secrets = f"arn:{partition}:secretsmanager:{region}:{account}:secret:poolkeeper/{context.cluster}/"
    parameters = f"arn:{partition}:ssm:{region}:{account}:parameter/poolkeeper/{context.cluster}/"
    if not arn.startswith((secrets, parameters)) or "/../" in arn:
        raise ValueError(f"contentFrom must start with {secrets} or {parameters}; nothing else is open to this cluster")
