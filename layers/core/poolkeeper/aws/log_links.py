"""Presigned ways into and out of a folder of logs in S3, so that neither nodes nor callers need rights there."""

from poolkeeper.aws.clients import Adapter
from poolkeeper.domain.logs.collection import ARCHIVE_BYTES, LINK_SECONDS, Collection


class LogLinks(Adapter):
    def upload_form(self, collection: Collection) -> tuple[str, dict[str, str]]:
        post = self._clients.get("s3").generate_presigned_post(
            collection.bucket,
            collection.folder + "${filename}",
            Conditions=[["content-length-range", 1, ARCHIVE_BYTES]],
            ExpiresIn=LINK_SECONDS,
        )
        return post["url"], post["fields"]

    def download_url(self, collection: Collection, instance_id: str) -> str:
        wanted = {"Bucket": collection.bucket, "Key": f"{collection.folder}{instance_id}.tar.gz"}
        return str(self._clients.get("s3").generate_presigned_url("get_object", wanted, LINK_SECONDS))
