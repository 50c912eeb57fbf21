"""Answers a node's hook according to EC2's status checks. Put your own check or preparation in `judge`."""

import json
import os
import time
from http import HTTPStatus
from typing import Any

import boto3
import urllib3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

PATIENCE_SECONDS = 600
POLL_SECONDS = 15

session = boto3.Session()


def handler(event: dict[str, Any], _: object) -> None:
    """An event can come twice, so whatever `judge` does must be safe to repeat."""
    hook = event["detail"]
    answer(hook, *judge(hook["instanceId"]))


def judge(instance_id: str) -> tuple[str, str]:
    """Returns the result and the reason for it."""
    ec2, deadline = session.client("ec2"), time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        found = ec2.describe_instance_status(InstanceIds=[instance_id])["InstanceStatuses"]
        checks = {
            status for each in found for status in (each["SystemStatus"]["Status"], each["InstanceStatus"]["Status"])
        }
        if checks == {"ok"}:
            return "continue", "EC2's status checks pass"
        if "impaired" in checks:
            return "abort", "EC2's status checks fail"
        time.sleep(POLL_SECONDS)
    return "abort", "EC2's status checks did not pass in time"


def answer(hook: dict[str, Any], result: str, reason: str) -> None:
    path = f"/v1/clusters/{hook['cluster']}/operations/{hook['operationId']}/hooks/{hook['id']}"
    url, body = os.environ["POOLKEEPER_API_URL"] + path, json.dumps({"result": result, "reason": reason}).encode()
    request = AWSRequest("POST", url, {"Content-Type": "application/json"}, body)
    credentials = session.get_credentials()
    assert credentials, "Lambda provides them"
    SigV4Auth(credentials.get_frozen_credentials(), "execute-api", session.region_name).add_auth(request)
    reply = urllib3.PoolManager().request("POST", url, body=body, headers=dict(request.headers), timeout=35)
    # With 404 or 409, nothing waits for this answer any more. After any other failure, Lambda runs the function again.
    if reply.status not in (HTTPStatus.ACCEPTED, HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
        raise RuntimeError(f"Poolkeeper answered {reply.status}: {reply.data.decode()}")
