"""A cluster's files in S3, and the secrets and parameters that they can come from."""

import hashlib
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from botocore.exceptions import ClientError

from poolkeeper.aws.clients import Clients, chunks
from poolkeeper.aws.errors import code_of, is_retryable, message_of, tolerating
from poolkeeper.domain.pool.files import Fetched, FileStore, Unreadable, Upload


class Files:
    def __init__(self, clients: Clients, store: FileStore) -> None:
        self._clients = clients
        self._store = store
        self._fetched: dict[str, Fetched] = {}

    def fetch(self, arn: str) -> Fetched:
        if arn not in self._fetched:
            try:
                self._fetched[arn] = self._parameter(arn) if arn.split(":")[2] == "ssm" else self._secret(arn)
            except ClientError as error:
                if is_retryable(error):
                    raise
                raise Unreadable(f"{arn} cannot be read: {code_of(error)}. {message_of(error)}".strip()) from None
        return self._fetched[arn]

    def salt(self, message: bytes) -> str | None:
        if not self._store.salt_key_arn:
            return None
        # KMS takes 4 KiB, and CloudTrail does not record the message.
        reply = self._clients.get("kms").generate_mac(
            KeyId=self._store.salt_key_arn, MacAlgorithm="HMAC_SHA_256", Message=hashlib.sha256(message).digest()
        )
        return hashlib.sha256(reply["Mac"]).hexdigest()

    def put(self, uploads: Sequence[Upload]) -> None:
        s3 = self._clients.get("s3")
        # Without a bucket key, the key's policy sees each object's own ARN.
        sealed = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": self._store.key_arn, "BucketKeyEnabled": False}

        def put(upload: Upload) -> None:
            encryption = sealed if upload.encrypted else {}
            s3.put_object(Bucket=self._store.bucket, Key=upload.key, Body=upload.body, **encryption)

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(put, {upload.key: upload for upload in uploads}.values()))

    def clear(self, folder: str, keep: Collection[str]) -> None:
        s3, bucket = self._clients.get("s3"), self._store.bucket
        with tolerating("NoSuchBucket"):
            keys = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=folder).search("Contents[].Key")
            for some in chunks([key for key in keys if key and key not in keep], 1000):
                reply = s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": key} for key in some]})
                for failure in reply.get("Errors", []):  # they come in a successful reply
                    raise ClientError({"Error": failure}, "DeleteObjects")

    def _secret(self, arn: str) -> Fetched:
        reply = self._clients.get("secretsmanager").get_secret_value(SecretId=arn)
        return Fetched(True, reply["SecretString"].encode() if "SecretString" in reply else reply["SecretBinary"])

    def _parameter(self, arn: str) -> Fetched:
        name = arn.split(":", 5)[5].removeprefix("parameter")
        found = self._clients.get("ssm").get_parameter(Name=name, WithDecryption=True)["Parameter"]
        return Fetched(found["Type"] == "SecureString", found["Value"].encode())
