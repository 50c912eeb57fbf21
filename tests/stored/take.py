"""Takes snapshots of the table in the current format: `python -m tests.stored.take [SCENE...]`.

Each scene runs in a sandbox of its own. `<scene>.jsonl` gets the raw items, and `<scene>.replies.json` what the API
answered at the same moment. An existing snapshot is never replaced.
"""

import argparse
import json
import tempfile
from pathlib import Path

from tests.stored.scenes import SCENES
from tests.support.box import running_box
from tests.support.waiting import until

SNAPSHOTS = Path(__file__).with_name("snapshots")
CHECKOUT = Path(__file__).parents[2]


def scan(box):
    pages = box.aws("dynamodb").get_paginator("scan").paginate(TableName=box.outputs["TableName"], ConsistentRead=True)
    return sorted(pages.search("Items[]"), key=lambda item: (item["pk"]["S"], item["sk"]["S"]))


def folder_for(box):
    """The table itself says which format the product writes."""
    [number] = {item["format"]["N"] for item in scan(box) if "format" in item}
    return SNAPSHOTS / f"format-{number}"


def read_api(box):
    """The body of each GET, by its path. A later page of a list has its `nextToken` in the path."""
    replies = {}

    def get(path):
        replies[path] = box.get(path)
        return replies[path]

    def get_list(path, key):
        pages = [get(path)]
        while token := pages[-1].get("nextToken"):
            pages.append(get(f"{path}?nextToken={token}"))
        return [entry for page in pages for entry in page[key]]

    get("/v1/fleet")
    get_list("/v1/nodepools", "nodePools")  # from the table alone, without the live sizes
    for cluster in get_list("/v1/clusters", "clusters"):
        path = f"/v1/clusters/{cluster['name']}"
        get(path)
        get_list(f"{path}/serviceaccounts", "serviceAccounts")
        for pool in get_list(f"{path}/nodepools", "nodePools"):
            get(f"{path}/nodepools/{pool['name']}")
            if "builtIn" in pool.get("autoscaling", {}):
                get_list(f"{path}/nodepools/{pool['name']}/decisions", "decisions")
        for operation in get_list(f"{path}/operations", "operations"):
            get(f"{path}/operations/{operation['id']}")
            get_list(f"{path}/operations/{operation['id']}/events", "events")
    return replies


def capture(box):
    """The items and the replies, or None if anything wrote to the table while the API was read."""
    items, replies = scan(box), read_api(box)
    return (items, replies) if scan(box) == items else None


def write(snapshot, items, replies):
    entries = (f"{json.dumps(path)}: {json.dumps(body, separators=(',', ':'))}" for path, body in replies.items())
    texts = {
        snapshot: "".join(json.dumps(item, sort_keys=True) + "\n" for item in items),
        snapshot.with_suffix(".replies.json"): "{\n" + ",\n".join(entries) + "\n}\n",
    }
    for file, text in texts.items():
        assert not file.exists(), f"{file} exists, and is never replaced"
        for folder in (CHECKOUT, Path.home(), tempfile.gettempdir()):
            assert f"{folder}/" not in text, f"{file.name} would hold a path of this machine, in {folder}"
    snapshot.parent.mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        file.write_text(text)


def take(box, scene, snapshot):
    in_flight = scene.stage(box)
    items, replies = until(lambda: capture(box), "a moment in which nothing writes to the table")
    ended = [path for path in in_flight if "finishedAt" in replies[path]]
    assert not ended, f"{ended} ended before the snapshot was taken; take the scene again"
    write(snapshot, items, replies)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.stored.take", description=__doc__)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=f"all by default: {', '.join(SCENES)}")
    names = parser.parse_args().scenes or list(SCENES)
    if unknown := [name for name in names if name not in SCENES]:
        parser.error(f"there is no scene {unknown[0]}; choose from {', '.join(SCENES)}")

    folder = None
    for name in names:
        scene, outcome = SCENES[name], "exists, and is kept"
        if not folder or not (folder / f"{name}.jsonl").exists():
            with tempfile.TemporaryDirectory() as directory, running_box(Path(directory), **scene.parameters) as box:
                folder = folder_for(box)
                if not (snapshot := folder / f"{name}.jsonl").exists():
                    take(box, scene, snapshot)
                    outcome = "was written"
        print(f"{folder.name}/{name}.jsonl {outcome}", flush=True)


if __name__ == "__main__":
    main()
