"""Gathers log collections into one archive with a folder per node."""

import io
import re
import tarfile
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import PurePosixPath
from typing import IO

import urllib3
from botocore import exceptions as aws_errors
from botocore.awsrequest import AWSRequest

from poolkeeper_client.client import Client
from poolkeeper_client.errors import Invalid
from poolkeeper_client.models import LogCollection, NodeLogs
from poolkeeper_client.transport import http_session

NODES_PER_COLLECTION = 500
UNPACKED_BYTES = 2 * 2**30
POLL_SECONDS = 1.0

_READ_SECONDS = 60
_DOWNLOAD_ERRORS = (aws_errors.BotoCoreError, urllib3.exceptions.HTTPError)
_UNPACK_ERRORS = (tarfile.TarError, zlib.error, EOFError, ValueError)


def start_collections(client: Client, cluster: str, pool: str, nodes: Sequence[str] = ()) -> list[LogCollection]:
    """Of the named nodes, or of all. A large pool takes several."""
    if not nodes:
        try:
            return [client.collect_logs(cluster, pool)]
        except Invalid as refusal:
            if refusal.problem.code != "TooManyNodes":
                raise
        nodes = [node.instance_id for node in client.list_nodes(cluster, pool)]
    starts = range(0, len(nodes), NODES_PER_COLLECTION)
    return [client.collect_logs(cluster, pool, nodes[start : start + NODES_PER_COLLECTION]) for start in starts]


def add_collection(
    client: Client, collection: LogCollection, archive: tarfile.TarFile, sleep: Callable[[float], None] = time.sleep
) -> Iterator[NodeLogs]:
    """Waits for it, and yields each node once it is in the archive. One that fails does not stop the rest."""
    address = collection.cluster, collection.node_pool, collection.id
    while collection.status == "RUNNING":
        sleep(POLL_SECONDS)
        collection = client.get_logs(*address)
    for node in client.list_node_logs(*address):
        folder = f"{_safe(collection.node_pool)}/{_safe(node.name or node.instance_id)}"
        if node.url:
            try:
                with tempfile.TemporaryFile() as packed:
                    _download(node.url, packed)
                    repack(packed, folder, archive)
            except (*_DOWNLOAD_ERRORS, *_UNPACK_ERRORS) as error:
                # The link is a credential.
                reason = re.sub(r"\?\S+", "", str(error))
                node.status, node.message = "FAILED", f"Its archive cannot be read: {reason}"
        for name, text in (("console.log", node.console_output), ("error.txt", node.message)):
            if text:
                data = text.encode(errors="replace")
                _add(archive, f"{folder}/{name}", len(data), io.BytesIO(data))
        yield node


def repack(packed: IO[bytes], folder: str, archive: tarfile.TarFile) -> None:
    """A node may be compromised: only plain files are taken, and none can land outside its folder."""
    packed.seek(0)
    with tarfile.open(fileobj=packed, mode="r:gz") as source:
        # All is read through once first, so that a broken archive leaves nothing half written.
        members, size = [], 0
        for member in source:
            if (size := size + member.size + tarfile.BLOCKSIZE) > UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than {UNPACKED_BYTES // 2**30} GiB")
            members.append(member)
        for member in members:
            if member.isreg() and (content := source.extractfile(member)):
                parts = [_safe(part) for part in PurePosixPath(member.name).parts if part.strip("/.")]
                _add(archive, "/".join([folder, *(parts or ["_"])]), member.size, content)


def _safe(name: str) -> str:
    return re.sub(r"[^\w.@+-]|^\.", "_", name, flags=re.ASCII)


def _add(archive: tarfile.TarFile, name: str, size: int, content: IO[bytes]) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mtime, entry.mode = size, int(time.time()), 0o600
    archive.addfile(entry, content)


def _download(url: str, target: IO[bytes]) -> None:
    with closing(http_session(url, _READ_SECONDS)) as http:
        reply = http.send(AWSRequest("GET", url, stream_output=True).prepare())
        if reply.status_code != 200:
            raise ValueError(f"S3 answered {reply.status_code}")
        target.writelines(reply.raw.stream())
