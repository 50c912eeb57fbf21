"""A pool's files outside planning: hiding their content from a request's digest, and removing them."""

import json

from poolkeeper.aws.files import Files
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.pool.files import folder
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.file_rules import has_inline_secrets
from poolkeeper.services.context import Context


def files_of(context: Context, cluster: Cluster | None) -> Files | None:
    store = cluster.identity.files if cluster and cluster.identity else None
    return context.aws(cluster).files(store) if cluster and store else None


def without_secrets(context: Context, cluster_name: str, body: Document) -> Document:
    """For a digest that is stored: a plain hash of a short secret could be guessed."""
    if not has_inline_secrets(body):
        return body
    # Where there is no key, the request is about to be refused.
    files = files_of(context, context.store.cluster(cluster_name))
    return {"salted": files.salt(json.dumps(body, sort_keys=True).encode()) if files else None}


def discard_files(context: Context, cluster: Cluster, pool: str, *keep: PoolSpec | None) -> None:
    """Only while an operation holds the pool. A later pool of the same name could read what was left behind."""
    if files := files_of(context, cluster):
        wanted = {file.key(pool) for spec in keep if spec for file in spec.files or []}
        for encrypted in (False, True):
            files.clear(folder(pool, encrypted), wanted)
