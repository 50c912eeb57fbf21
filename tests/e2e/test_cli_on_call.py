"""An incident, handled with the commands that Poolkeeper prints."""

import re

DOCUMENT = """\
name: demo
options: {drain: {timeout: 1}, health: {soak: 0}}
nodePools:
  web: {instanceType: m5.large, size: 1, deletionProtection: true, image: "${values.image}"}
"""


def printed(said, purpose):
    return re.search(f"^{purpose}.*: poolkeeper (.*)", said, re.MULTILINE)[1]


def test_a_stuck_apply_is_understood_forced_and_undone(cli, box):
    old, new = box.image(), box.image()
    cli(f"apply -f - -y --set image={old}", stdin=DOCUMENT)
    [node] = cli("pool nodes demo web -o json")["nodes"]
    box.kube.serve("ledger", 1, min_available=1, pool="web")
    stuck = cli(f"apply -f - -y --set image={new} --reason 'Kernel patch'", code=3, stdin=DOCUMENT)

    [parent] = cli("operation list --status paused --type apply --since 1h -o json")["operations"]
    prefix = parent["id"][:16].lower()
    assert all(words in cli(f"operation get {prefix}") for words in ("Kernel patch", "ledger-pdb"))
    assert cli("pool update demo web --tag a=b -y --wait-for-lock 1 -o json", code=5)["status"] == 409
    assert "once the work under way has ended" in cli(f"plan -f - --set image={new} -o markdown", stdin=DOCUMENT)
    # The plan is empty, and yet the cluster is not as its document says.
    again = cli(f"apply -f - --set image={new} -o json", code=3, stdin=DOCUMENT)
    assert again["operation"]["id"] == parent["id"]

    cli(printed(stuck, "To delete that pod") + " --reason 'The ledger is idle'")
    assert "The ledger is idle" in cli(f"operation get demo {prefix}")
    assert "  web: " in cli(f"operation events {prefix}")
    story = cli(f"cluster node demo {node['name']}")
    assert all(words in story for words in ("Retired at", "Kernel patch", "default/ledger-"))
    assert node["name"] in cli(printed(story, "For every step"))

    cli(printed(cli("pool history demo web"), "To return") + " -y --force --drain-timeout 0 --health-soak 0")
    assert cli("pool get demo web -o json")["image"] == old
    assert cli("pool delete demo web -y -o json", code=1)["code"] == "DeletionProtected"
    assert cli("cluster export demo -o json")["nodePools"]["web"]["deletionProtection"] is True
    cli("pool update demo web --no-deletion-protection -y")
