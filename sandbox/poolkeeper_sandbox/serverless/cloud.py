"""Puts the serverless services together and deploys an application onto them."""

import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config

from poolkeeper_sandbox.compute.providers import ResourceProvider
from poolkeeper_sandbox.errors import SandboxError
from poolkeeper_sandbox.serverless.account import REGION
from poolkeeper_sandbox.serverless.background import Background
from poolkeeper_sandbox.serverless.calls import Calls
from poolkeeper_sandbox.serverless.deployment.application import Application
from poolkeeper_sandbox.serverless.deployment.plain_resources import PLAIN_RESOURCES
from poolkeeper_sandbox.serverless.deployment.providers import stack_providers
from poolkeeper_sandbox.serverless.deployment.resource import Clients
from poolkeeper_sandbox.serverless.deployment.running_resources import RunningResources
from poolkeeper_sandbox.serverless.deployment.stack import Deployment, Stack
from poolkeeper_sandbox.serverless.endpoint import Endpoint
from poolkeeper_sandbox.serverless.events import Events
from poolkeeper_sandbox.serverless.faults import Faults
from poolkeeper_sandbox.serverless.functions.processes import Processes
from poolkeeper_sandbox.serverless.functions.service import Functions
from poolkeeper_sandbox.serverless.gateway import API_ID, Gateway
from poolkeeper_sandbox.serverless.identities import create_user
from poolkeeper_sandbox.serverless.idleness import Idleness
from poolkeeper_sandbox.serverless.loopback import LoopbackServer
from poolkeeper_sandbox.serverless.schedules import Schedules
from poolkeeper_sandbox.serverless.tables import correct_tables
from poolkeeper_sandbox.serverless.trust import enforce_trust
from poolkeeper_sandbox.serverless.workflows.engine import start_engine


class Cloud:
    """It corrects moto, whose state is global, so a process can have only one."""

    def __init__(self, processes: Processes, log_dir: Path) -> None:
        self.keys = create_user("sandbox")
        self.faults = Faults()
        self.calls = Calls(self.faults)
        self._background = Background()
        self._session = boto3.Session(self.keys.access_key_id, self.keys.secret_access_key, region_name=REGION)
        self._clients: dict[str, Any] = {}
        self._making_client = threading.Lock()
        endpoint = Endpoint(self.calls)
        self._aws = LoopbackServer(endpoint.answer)
        self.endpoint_url = self._aws.url
        self._functions = Functions(processes, self.calls, self._background, self.endpoint_url, log_dir)
        endpoint.take_over("lambda", self._functions.answer)
        self.events = Events(self._functions, self.faults, self._background)
        self._gateway = Gateway(self._functions, self._background)
        self._api = LoopbackServer(self._gateway.answer)
        self._workflows = start_engine(self._functions, self.events, self._client)
        self.schedules = Schedules(self._functions, self._background)
        self.idleness = Idleness(self._functions)
        correct_tables()
        enforce_trust()

    @property
    def api_url(self) -> str:
        return f"{self._api.url}/{self._gateway.stage}"

    def deploy(self, application: Application) -> Stack:
        creators = self._running(application.folder, self._client).creators()
        creators |= {type_name: partial(create, self._client) for type_name, create in PLAIN_RESOURCES.items()}
        stack = Deployment(application, creators).run()
        # Whoever follows an output must arrive here, not at AWS.
        outputs = {name: value.replace(*self.api_addresses) for name, value in stack.outputs.items()}
        return replace(stack, outputs=outputs)

    @property
    def api_addresses(self) -> tuple[str, str]:
        """The gateway's address as a template writes it, and as it is here."""
        return f"https://{API_ID}.execute-api.{REGION}.amazonaws.com", self._api.url

    def stack_providers(self, folder: Path) -> dict[str, ResourceProvider]:
        """The serverless resource types, for CloudFormation. Their code is kept in the folder."""
        return stack_providers(self.endpoint_url, folder, partial(self._running, folder))

    def load_functions(self) -> None:
        if failures := self._functions.warm_up():
            causes = (f"{name}: {outcome.value['errorMessage']}" for name, outcome in failures.items())
            raise SandboxError(f"Functions fail to load. {'; '.join(causes)}")

    def stop(self) -> None:
        self._background.stop()
        self._workflows.stop()
        self._api.stop()
        self._aws.stop()

    def _running(self, folder: Path, client: Clients) -> RunningResources:
        services = self._functions, self.events, self._gateway, self._background, self.faults
        return RunningResources(folder, client, *services)

    def _client(self, service: Any) -> Any:
        with self._making_client:
            if service not in self._clients:
                config = Config(proxies={}, retries={"total_max_attempts": 1})
                self._clients[service] = self._session.client(service, endpoint_url=self.endpoint_url, config=config)
            return self._clients[service]
