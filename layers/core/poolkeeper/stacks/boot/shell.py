"""The lines of bash that fetch a pool's files and run its commands."""

import shlex

from poolkeeper.domain.pool.files import SALT_LINE_BYTES
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.foundation import ClusterFoundation

HEAD = ["#!/bin/bash", "set -euo pipefail"]

# A new role's rights take a while to reach S3, hence the attempts. mktemp's file is root's alone, and in memory.
_FETCH = """\
fetch() {{
  local download attempt
  download=$(mktemp -p /run)
  for attempt in 1 2 3 4 5 6 7 8; do
    PATH="$PATH:/snap/bin" aws s3 cp --only-show-errors --region {region} "$1" - >"$download" && break
    sleep $((attempt * 2))
  done
  if [[ $(sha256sum <"$download") != "${{1##*/}}  -" ]]; then
    rm -f "$download"
    echo "poolkeeper: $4 could not be fetched from $1, or was altered" >&2
    exit 1
  fi
  mkdir -p "$(dirname "$4")"
  tail -c "+$2" "$download" | install -T -m "$3" /dev/stdin "$4"
  rm -f "$download"
}}"""


def preparation(spec: PoolSpec, foundation: ClusterFoundation) -> list[str]:
    lines = _FETCH.format(region=foundation.region).splitlines() if spec.files else []
    for file in spec.files or []:
        assert foundation.files
        start = SALT_LINE_BYTES + 1 if file.encrypted else 1
        source = f"s3://{foundation.files.bucket}/{file.key(spec.name)}"
        lines.append(f"fetch {source} {start} {file.permissions} {shlex.quote(file.path)}")
    return lines + [f"bash -c {_one_line(command)}" for command in spec.pre_bootstrap_commands or []]


def _one_line(text: str) -> str:
    """One word of printable ASCII, so that no text can end its quotes or pass for a MIME boundary."""
    named = {ord("\n"): r"\n", ord("\\"): r"\\"}
    escaped = (named.get(b) or (chr(b) if 32 <= b < 127 and b != ord("'") else rf"\x{b:02x}") for b in text.encode())
    return f"$'{''.join(escaped)}'"
