"""Telling people, through the deployment's SNS topic."""

from poolkeeper.aws.clients import Clients

_SUBJECT_CHARACTERS = 99


class NotificationTopic:
    def __init__(self, clients: Clients, arn: str) -> None:
        self._clients = clients
        self._arn = arn

    def notify(self, subject: str, message: str, attributes: dict[str, str]) -> None:
        """Subscriptions can filter on the attributes."""
        self._clients.get("sns").publish(
            TopicArn=self._arn,
            Subject=subject[:_SUBJECT_CHARACTERS],
            Message=message,
            MessageAttributes={name: {"DataType": "String", "StringValue": text} for name, text in attributes.items()},
        )
