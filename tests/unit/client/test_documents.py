import codecs
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from poolkeeper_client.bodies import CreateRequest, RegisterRequest
from poolkeeper_client.cli.documents import read_document
from poolkeeper_client.errors import UsageError

POOL = {"name": "web", "size": 3, "tags": {"owner": "Zoë"}}
TEXTS = {"pool.yaml": "name: web\nsize: 3\ntags:\n  owner: Zoë\n", "pool.json": json.dumps(POOL, indent="\t")}


@pytest.fixture
def read(tmp_path):
    def read(content, name="pool.yaml", shape=CreateRequest):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_document(tmp_path / name, shape)

    return read


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_means_the_same_however_it_was_saved(read, name, newline, encoding):
    assert read(TEXTS[name].replace("\n", newline).encode(encoding), name) == POOL


@pytest.mark.parametrize(
    "text", ["on", "no", "NO", "true", "1.30", "010", "0x1F", "1e3", "1_000", "12:30", "2026-01-02"]
)
def test_text_stays_as_it_was_typed(read, text):
    document = read(f"name: {text}\nlabels:\n  {text}: {text}\ntaints:\n- key: a\n  value: {text}\n")
    assert document == {"name": text, "labels": {text: text}, "taints": [{"key": "a", "value": text}]}


def test_a_version_and_a_price_keep_their_zeros(read):
    text = "defaults: {spotPrice: 0.10, images: [{kubernetesVersion: 1.30}]}"
    defaults = {"spotPrice": "0.10", "images": [{"kubernetesVersion": "1.30"}]}
    assert read(text, shape=RegisterRequest) == {"defaults": defaults}


def test_switches_and_numbers_are_read_as_their_fields_need(read):
    text = "size: '3'\nprivateNetworking: no\nuseInstanceStore: On\nimage:\noptions: {maxSurge: 2, maxUnavailable: 10%}"
    options = {"maxSurge": 2, "maxUnavailable": "10%"}
    assert read(text) == {
        "size": 3,
        "privateNetworking": False,
        "useInstanceStore": True,
        "image": None,
        "options": options,
    }


# YAML refuses control characters that are not escaped, and so does every field.
WORDS = st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]) | st.sampled_from('\t\n "\\#:\x85\u2028🚀'))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab <#:é🚀", max_size=5), inner),
    max_leaves=10,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(
    VALUES,
    st.sampled_from([None, 0, 2, "\t"]),
    st.sampled_from([(",", ":"), (", ", ": "), ("\t,\t", "\t:\t")]),
    st.booleans(),
    st.sampled_from(["pool.json", "pool.txt"]),
)
def test_json_means_what_it_does_to_a_json_parser_under_any_name(read, value, indent, separators, escapes, name):
    text = json.dumps({"unknown": value}, indent=indent, separators=separators, ensure_ascii=escapes)
    assert json.dumps(read(f"\t{text}\t\n", name)) == json.dumps({"unknown": value})


@pytest.mark.parametrize("text", ["{warm: {v: 1.10}}", 'warm: {"v": 1.10}', '"warm":\n  "v": 1.10'])
def test_yaml_that_resembles_json_keeps_a_zero_that_a_number_would_lose(read, text):
    assert read(text) == {"warm": {"v": "1.10"}}


def test_a_whole_number_may_have_a_point(read):
    assert read('{"size": 2.0, "labels": {"v": 2.0}}') == {"size": 2, "labels": {"v": "2.0"}}


def test_a_field_that_the_client_does_not_know_is_passed_on(read):
    assert read("warm: {size: 2, on: true, mode: 0644}") == {"warm": {"size": 2, "on": True, "mode": "0644"}}


def test_pools_can_share_fields_by_anchor(read):
    text = "nodePools:\n  a: &base {size: 1, labels: {v: 1.10}}\n  010:\n    size: 2\n    <<: *base\n"
    labels = {"v": "1.10"}
    assert read(text) == {"nodePools": {"a": {"size": 1, "labels": labels}, "010": {"size": 2, "labels": labels}}}


def test_separators_around_one_document_are_harmless(read):
    assert read("---\n# nothing\n---\nsize: 3\n---\n") == {"size": 3}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
FAULTS = {
    "line 2: the key 'size' appears twice": "size: 1\nsize: 2\n",
    "the key 'size' appears twice": '{"size": 1, "size": 2}',
    "line 1: size: 010 is octal": "size: 010\n",
    "size must be a whole number": "size: 1e3\n",
    "timeout must be a whole number": "options: {drain: {timeout: 1:30}}\n",
    "must be true or false": "useInstanceStore: maybe\n",
    "line 3: a second document": "name: a\n---\nname: b\n",
    "Use spaces, not tabs": "labels:\n\ta: b\n",
    "line 2: a no-break space": "labels:\n\xa0\xa0a: b\n",
    "line 2: this is not UTF-8": "tags:\n  owner: Zoë\n".encode("cp1252"),
    "not UTF-8 or UTF-16": codecs.BOM_UTF16_LE + b"a",
    "it is empty": "# only a comment\n",
    "must be a map of fields": "- name: web\n",
    "the tag !Ref means nothing": "image: !Ref Image\n",
    "template": "name: {{ name }}\n",
    "an alias holds itself": "labels: &a {b: *a}\n",
    "nested too deeply": "[" * 100_000,
    "with its aliases written out": BOMB,
    "Markdown fence": "```yaml\nsize: 1\n```\n",
    "line 1: NaN is not a number": '{"size": NaN}',
    "larger than 4 MiB": b"#" * (5 << 20),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_file_is_refused_by_name_with_the_cause(read, message):
    with pytest.raises(UsageError, match=f"pool.yaml: .*{message}"):
        read(FAULTS[message])


def test_a_json_file_is_not_given_a_second_chance_as_yaml(read):
    with pytest.raises(UsageError, match="line 1, column 10: not JSON"):
        read('{"size": three}', "pool.json")


def test_a_file_that_cannot_be_opened_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"Cannot read .*gone\.yaml: No such file"):
        read_document(tmp_path / "gone.yaml", CreateRequest)
