"""From a command line to a request."""

import pytest

from tests.unit.client.server import CLUSTER, ID, OPERATION, POOLS, WEB, accepted, pool

TAINTS = [{"key": "a", "value": "1", "effect": "NoSchedule"}, {"key": "b", "value": "", "effect": "NoExecute"}]


@pytest.fixture
def sent(server, run):
    for route in (f"PUT {CLUSTER}", f"POST {POOLS}", f"PATCH {WEB}", f"DELETE {WEB}", f"POST {WEB}/repair"):
        server.on(route, accepted())
    server.on(f"POST {OPERATION}/resume", accepted())
    server.on(f"GET {WEB}", pool(labels={"team": "shop", "tier": "front"}, tags={"cost": "42"}, taints=TAINTS))

    def sent(line, stdin=""):
        ran = run(line, stdin)
        assert ran.code == 0, ran.err
        return server.requests[-1]

    return sent


def test_create_sends_the_fields_that_were_given_and_no_others(sent):
    request = sent(
        "pool create demo web --instance-type m5.large,m5a.large --instance-type m6i.large --min-size 0 --max-size 9"
        " --label a=1.30,b= --tag 'note=x=1, y' --taint a=1:NoSchedule --taint b:NoExecute --spot-price 0.10"
        " --zone us-east-1a --no-private-networking --join-timeout 1h30m"
    )
    assert request.body == {
        "name": "web",
        "instanceTypes": ["m5.large", "m5a.large", "m6i.large"],
        "autoscaling": {"enabled": True, "minSize": 0, "maxSize": 9},
        "labels": {"a": "1.30", "b": ""},
        "tags": {"note": "x=1, y"},
        "taints": TAINTS,
        "spotPrice": "0.10",
        "availabilityZones": ["us-east-1a"],
        "privateNetworking": False,
        "options": {"joinTimeout": 5400},
    }


def test_every_option_has_a_flag(sent):
    request = sent(
        "pool update demo web -y --image latest --max-surge 0 --max-unavailable 25% --max-batch-size 3 --no-roll"
        " --drain-timeout 0 --fail-on-error --no-force --pod-selector app=shop --wait-for-jobs --join-timeout 90s"
        " --health-soak 2m --health-timeout 30 --health-alarm 'a, b' --health-gate '' --on-failure pause"
        " --job-timeout 2h --successor-first always --accept DataLoss"
    )
    assert request.body["options"] == {
        "maxSurge": 0,
        "maxUnavailable": "25%",
        "maxBatchSize": 3,
        "roll": False,
        "drain": {"timeout": 0, "failOnError": True, "force": False, "podSelector": "app=shop", "waitForJobs": True}
        | {"jobTimeout": 7200, "successorFirst": "always"},
        "accept": ["DataLoss"],
        "joinTimeout": 90,
        "health": {"soak": 120, "timeout": 30, "alarms": ["a, b"], "gates": []},
        "onFailure": "pause",
    }


def test_flags_override_a_file_field_by_field(sent):
    file = "name: old\ninstanceType: t3.small\nsubnetId: subnet-1\nsize: 1\nlabels: {a: b}"
    request = sent("pool create demo web -f - --instance-type m5.large --zone z --label c=d", file)
    fields = {"instanceTypes": ["m5.large"], "availabilityZones": ["z"], "labels": {"a": "b", "c": "d"}}
    assert request.body == {"name": "web", "size": 1, **fields}


def test_flags_reach_every_pool_of_a_batch(sent):
    request = sent("pool create demo -f - --size 2 --join-timeout 5", "nodePools: {a: {}, b: {options: {}}}")
    options = {"options": {"joinTimeout": 5}}
    assert request.body == {"nodePools": {"a": {"size": 2}, "b": {"size": 2, **options}}, **options}


def test_setting_one_label_keeps_the_others_and_names_no_other_field(sent):
    assert sent("pool update demo web -y --label team=pay").body == {"labels": {"team": "pay", "tier": "front"}}


def test_entries_are_removed_by_key(sent):
    request = sent("pool update demo web -y --remove-label tier --remove-tag cost --remove-taint a")
    assert request.body == {"labels": {"team": "shop"}, "tags": {}, "taints": TAINTS[1:]}


def test_a_taint_with_the_same_key_and_effect_is_changed_where_it_stands(sent):
    request = sent("pool update demo web -y --taint a=2:NoSchedule")
    assert request.body == {"taints": [TAINTS[0] | {"value": "2"}, TAINTS[1]]}


def test_a_map_in_a_file_replaces_the_pools_own(sent, server):
    assert sent("pool update demo web -y -f - --label c=d", "labels: {}").body == {"labels": {"c": "d"}}
    assert server.routes == [f"PATCH {WEB}"]


def test_delete_sends_its_options_in_the_query(sent):
    request = sent("pool delete demo web -y -f - --force --max-surge 5%", "options: {drain: {timeout: 7}}")
    assert (request.query, request.body) == ({"drainTimeout": "7", "force": "true", "maxSurge": "5%"}, None)


def test_repair_and_resume_take_options(sent):
    assert sent("pool repair demo web --max-surge 2").body == {"options": {"maxSurge": 2}}
    assert sent(f"operation resume demo {ID}").body == {}
    request = sent(f"operation resume demo {ID} --skip-node i-1 --force-pod shop/ledger-0 --drain-timeout 1m")
    assert request.body == {"skipNodes": ["i-1"], "forcePods": ["shop/ledger-0"], "options": {"drain": {"timeout": 60}}}


def test_register_takes_its_defaults_from_a_file(sent):
    request = sent("cluster register demo --region us-east-1 --eks-name prod -f -", "defaults: {volumeSize: 80}")
    assert request.body == {"region": "us-east-1", "eksName": "prod", "defaults": {"volumeSize": 80}}


@pytest.mark.parametrize(
    ("line", "stdin", "message"),
    [
        ("pool create demo --size 1", "", "Give the pool a NAME"),
        ("pool create demo web -f -", "nodePools: {a: {}}", "Leave NAME out"),
        ("pool create demo web -f - --label a=b", "labels: [a]", "labels must be a map"),
        ("pool create demo web -f - --taint a:NoSchedule", "taints: [a]", "taints must be a list of maps"),
        ("pool create demo web --label a=1 --label a=2", "", "two values"),
        ("pool create demo web --no-autoscaling --max-size 3", "", "turns off"),
        ("pool update demo web --label team", "", "KEY=VALUE"),
        ("pool update demo web --taint a=b", "", "KEY=VALUE:EFFECT"),
        ("pool update demo web --max-surge 2", "", "Name something to change"),
        ("pool update demo web -y --image ''", "", "--image is empty"),
        ("pool update demo web --size 1 --plan ''", "", "--plan is empty"),
        ("pool update demo web --size 1 --plan p --dry-run", "", "Give one of them"),
        ("pool update demo web --size 1 --drain-timeout soon", "", "not a duration"),
        ("pool update demo web --size 1 -y --idempotency-key clé", "", "ASCII"),
        ("pool delete demo web -y -f -", "name: web", "only `options`"),
        ("pool delete demo '' -y", "", "cannot be the name"),
        ("pool list ''", "", "cannot be the name"),
        ("pool get demo 'web\r'", "", "control character"),
        ("cluster register demo", "", "--region"),
        ("cluster list --profile nobody", "", "nobody"),
        ("cluster list -o yaml", "", "yaml"),
    ],
)
def test_bad_usage_exits_2_and_sends_nothing(run, server, line, stdin, message):
    ran = run(line, stdin)
    assert (ran.code, ran.out, server.requests) == (2, "", [])
    assert message in ran.err


@pytest.mark.parametrize(
    ("variable", "message"),
    [("POOLKEEPER_API_URL", "Set POOLKEEPER_API_URL"), ("AWS_ACCESS_KEY_ID", "no AWS credentials")],
)
def test_a_missing_setting_is_named(run, monkeypatch, variable, message):
    monkeypatch.delenv(variable)
    ran = run("cluster list")
    assert ran.code == 2 and message in ran.err
