"""Fetching nodes' logs: Run Command makes each node pack them, and S3 holds the archives."""

from collections.abc import Sequence

from botocore.exceptions import ClientError

from poolkeeper.aws.clients import Adapter, chunks, paged
from poolkeeper.aws.errors import code_of
from poolkeeper.domain import limits
from poolkeeper.domain.logs.collection import Collection, Platform, State

_PER_CALL = 50
_UNFINISHED = ("Pending", "InProgress", "Delayed", "Cancelling")


class RunCommand(Adapter):
    def online(self, instances: Sequence[str]) -> dict[str, Platform]:
        found: dict[str, Platform] = {}
        for some in chunks(instances, _PER_CALL):
            asked = {"Filters": [{"Key": "InstanceIds", "Values": some}], "PaginationConfig": {"PageSize": _PER_CALL}}
            online = "InstanceInformationList[?PingStatus=='Online']"
            for each in paged(self._ssm, "describe_instance_information", online, **asked):
                linux: Platform = "bottlerocket" if "Bottlerocket" in each.get("PlatformName", "") else "linux"
                found[each["InstanceId"]] = "windows" if each.get("PlatformType") == "Windows" else linux
        return found

    def send(self, instances: Sequence[str], platform: Platform, script: list[str], comment: str) -> dict[str, str]:
        """The command's id by instance. One that has just gone is left out, and does not cost the others."""
        sent: dict[str, str] = {}
        batches = list(chunks(instances, _PER_CALL))
        while batches:
            some = batches.pop()
            try:
                reply = self._ssm.send_command(
                    InstanceIds=some,
                    DocumentName="AWS-RunPowerShellScript" if platform == "windows" else "AWS-RunShellScript",
                    Parameters={"commands": script, "executionTimeout": [str(limits.LOG_RUN_SECONDS)]},
                    TimeoutSeconds=limits.LOG_DELIVERY_SECONDS,
                    Comment=comment,
                    # By default the first failure cancels the rest.
                    MaxErrors="100%",
                    MaxConcurrency="100%",
                )
                sent |= dict.fromkeys(some, reply["Command"]["CommandId"])
            except ClientError as error:
                if code_of(error) != "InvalidInstanceId":
                    raise
                batches += [some[::2], some[1::2]] if len(some) > 1 else []
        return sent

    def outcomes(self, command_id: str) -> dict[str, tuple[State, str]]:
        """By instance, with the reason of a failure. An invocation that has just been made may be missing."""
        found: dict[str, tuple[State, str]] = {}
        asked = {"CommandId": command_id, "Details": True}
        for each in paged(self._ssm, "list_command_invocations", "CommandInvocations", **asked):
            if each["Status"] == "Success" or each["Status"] in _UNFINISHED:
                found[each["InstanceId"]] = "COLLECTED" if each["Status"] == "Success" else "PENDING", ""
            else:
                said = " ".join(plugin.get("Output", "") for plugin in each.get("CommandPlugins", []))
                said = " ".join(said.rpartition("-ERROR-------")[2].split())[-300:]
                found[each["InstanceId"]] = "FAILED", said or each.get("StatusDetails", each["Status"])
        return found


class LogLinks(Adapter):
    """Presigned requests for a folder of logs in S3, so that neither nodes nor callers need rights there."""

    def upload_form(self, collection: Collection) -> tuple[str, dict[str, str]]:
        post = self._clients.get("s3").generate_presigned_post(
            collection.bucket,
            collection.folder + "${filename}",
            Conditions=[["content-length-range", 1, limits.LOG_ARCHIVE_BYTES]],
            ExpiresIn=limits.LOG_LINK_SECONDS,
        )
        return post["url"], post["fields"]

    def download_url(self, collection: Collection, instance_id: str) -> str:
        wanted = {"Bucket": collection.bucket, "Key": f"{collection.folder}{instance_id}.tar.gz"}
        return str(self._clients.get("s3").generate_presigned_url("get_object", wanted, limits.LOG_LINK_SECONDS))
