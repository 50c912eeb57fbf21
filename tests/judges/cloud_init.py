"""Splits user data as cloud-init does at boot. It runs in a process of its own, with cloud-init on its path.

It reads a JSON object of documents by name, and prints each one's parts. It has no data source, and runs no part.
"""

import json
import sys

from cloudinit import handlers, user_data


def parts_of(document):
    parts = []

    def keep(_data, _filename, payload, headers):
        parts.append([headers["Content-Type"], payload.decode() if isinstance(payload, bytes) else payload])

    handlers.walk(user_data.UserDataProcessor(paths=None).process(document.encode()), keep, None)
    return parts


if __name__ == "__main__":
    json.dump({name: parts_of(document) for name, document in json.load(sys.stdin).items()}, sys.stdout)
