import hashlib
import re

import pytest

from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.plan.plan import changes_between
from poolkeeper.domain.resolve.file_rules import refuse_inline_secrets
from poolkeeper.stacks.identity import identity_template
from poolkeeper.stacks.launch import user_data
from tests.support.samples import FOUNDATION, IAM, SECRET, STORE, FakeFiles, refusals, resolved, spec

PLAIN = {"path": "/etc/app.conf", "content": "debug = true"}
SEALED = {"path": "/etc/token", "content": "hunter2", "encrypted": True}
NAMED = {"path": "/etc/token", "contentFrom": SECRET}


def created(*files, **changed):
    return resolved({"size": 1, "instanceType": "m5.large", "files": list(files)}, **changed)


def test_a_file_is_stored_under_its_hash_so_equal_content_rolls_nothing():
    result = created(PLAIN, SEALED)
    assert [upload.key for upload in result.uploads] == [
        f"plain/web/{hashlib.sha256(b'debug = true').hexdigest()}",
        f"encrypted/web/{hashlib.sha256(result.uploads[1].body).hexdigest()}",
    ]
    assert spec(result.spec, files=[SEALED, PLAIN]) == result.spec
    assert spec(result.spec, files=[PLAIN, NAMED]).config_hash == result.spec.config_hash
    for other in ({"content": "hunter3"}, {"permissions": "0400"}, {"path": "/etc/key"}):
        [change] = changes_between(result.spec, spec(result.spec, files=[PLAIN, SEALED | other]))
        assert change.effect == "roll"


def test_nothing_that_is_kept_or_shown_gives_an_encrypted_file_away():
    result = created(SEALED)
    shown = [repr(result), result.spec.wire(), user_data(result.spec, FOUNDATION), changes_between(spec(), result.spec)]
    assert not re.search(f"hunter2|{hashlib.sha256(b'hunter2').hexdigest()}", str(shown))
    elsewhere = [created(SEALED, files=FakeFiles(key=b"other")), created(SEALED, name="jobs")]
    assert len({found.spec.files[0].digest for found in (result, *elsewhere)}) == 3


def test_files_that_are_sent_back_as_read_are_kept_even_if_the_secret_has_changed():
    pool = created(PLAIN, NAMED, SEALED | {"path": "/etc/key"}, {"path": "/big", "content": "x" * 9000}).spec
    as_read, rotated = pool.wire()["files"], FakeFiles({SECRET: b"new"})
    assert [file.get("content") for file in as_read] == [None, "debug = true", None, None]
    assert resolved({"files": as_read}, pool, files=rotated).spec == pool
    assert resolved({"files": [NAMED]}, pool, files=rotated).spec.files[0].digest != as_read[-1]["digest"]
    assert "send the content" in refusals({"files": [as_read[2] | {"encrypted": False}]}, pool)[0]
    assert "send the content" in refusals({"files": [as_read[2]]}, name="jobs")[0]


def test_only_an_encrypted_file_needs_a_role_which_reads_only_its_pools_folders():
    assert identity_template(spec(files=[PLAIN]), FOUNDATION) is None
    role = identity_template(spec(files=[SEALED]), FOUNDATION)["Resources"]["NodeRole"]["Properties"]
    [rights] = (policy["PolicyDocument"]["Statement"] for policy in role["Policies"] if policy["PolicyName"] == "files")
    assert {right["Action"]: right["Resource"] for right in rights} == {
        "s3:GetObject": ["arn:aws:s3:::files/plain/web/*", "arn:aws:s3:::files/encrypted/web/*"],
        "kms:Decrypt": STORE.key_arn,
    }
    assert {"Key": "poolkeeper.io/pool", "Value": "web"} in role["Tags"]


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ([PLAIN | {"path": "etc/a"}], "the path must look like /etc/app.conf"),
        ([PLAIN | {"path": "/etc/../a"}], "the path must look like"),
        ([PLAIN | {"path": "/etc/$(id)"}], "the path must look like"),
        ([PLAIN, PLAIN | {"path": "/etc/app.conf/a"}], "the path collides with /etc/app.conf"),
        ([PLAIN | {"permissions": "4755"}], "must look like '0644'"),
        ([SEALED | NAMED], "give only one of"),
        ([{"path": "/a", "contentBase64": "hunter2!"}], "contentBase64 is not base64"),
        ([SEALED | {"content": ["hunter2"]}], "must be a valid string"),
        ([NAMED | {"encrypted": False}], "encrypted cannot be false"),
        ([NAMED | {"contentFrom": SECRET + "x"}], "cannot be read"),
        ([NAMED | {"contentFrom": SECRET.replace("/demo/", "/demo2/")}], "nothing else is open to this cluster"),
        ([NAMED | {"contentFrom": SECRET.replace("1111", "9999")}], "nothing else is open to this cluster"),
    ],
)
def test_a_bad_file_is_refused_without_quoting_it(files, complaint):
    [only] = refusals({"files": files})
    assert complaint in only
    assert "hunter2" not in only


def test_encrypted_files_need_a_role_of_the_pools_own_and_the_clusters_keys():
    assert "drop nodeRoleArn" in refusals({"files": [SEALED], "nodeRoleArn": f"{IAM}:role/team/mine"})[0]
    assert "encryptedFiles: true" in refusals({"files": [SEALED]}, files=FakeFiles(key=None))[0]
    assert refusals({"files": [PLAIN]}, files=FakeFiles(key=None)) == []


def test_the_doors_that_aws_records_take_secrets_only_by_reference():
    refuse_inline_secrets({"files": [PLAIN, NAMED | {"encrypted": True}]})
    with pytest.raises(Invalid, match=r"body.nodePools.web.files\[1\].content: would be kept"):
        refuse_inline_secrets({"nodePools": {"web": {"files": [PLAIN, SEALED]}}})
