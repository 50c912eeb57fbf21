"""Logs, alarms, dashboards and the topics that they notify."""

import json
from collections.abc import Callable
from functools import partial

from poolkeeper_sandbox.compute.calls import in_lower_camel_case
from poolkeeper_sandbox.serverless.deployment.resource import Clients, Created, Resource, call


def _log_group(client: Clients, group: Resource) -> Created:
    name, properties = group.name("LogGroupName", 512), group.properties
    key = {"kmsKeyId": properties["KmsKeyId"]} if "KmsKeyId" in properties else {}
    if key and not key["kmsKeyId"].startswith("arn:"):
        raise ValueError("KmsKeyId must be a key's ARN")
    if not group.exists:
        client("logs").create_log_group(logGroupName=name, **key)
    if days := properties.get("RetentionInDays"):
        client("logs").put_retention_policy(logGroupName=name, retentionInDays=int(days))
    remove = partial(client("logs").delete_log_group, logGroupName=name)
    return Created(name, {"Arn": group.place.arn("logs", f"log-group:{name}:*")}, remove)


def _metric_filter(client: Clients, metric_filter: Resource) -> Created:
    name, transformations = metric_filter.name("FilterName", 512), []
    for transformation in metric_filter.properties["MetricTransformations"]:
        fields = in_lower_camel_case(transformation)
        if "dimensions" in fields:
            if "defaultValue" in fields:
                raise ValueError("a metric with dimensions cannot have a default value")
            fields["dimensions"] = {entry["Key"]: entry["Value"] for entry in fields["dimensions"]}
        transformations.append(fields)
    properties = in_lower_camel_case(metric_filter.properties)
    call(client("logs"), "put_metric_filter", properties, filterName=name, metricTransformations=transformations)
    group = properties["logGroupName"]
    return Created(name, {}, partial(client("logs").delete_metric_filter, logGroupName=group, filterName=name))


def _alarm(client: Clients, alarm: Resource) -> Created:
    name = alarm.name("AlarmName", 255)
    call(client("cloudwatch"), "put_metric_alarm", alarm.properties, AlarmName=name)
    remove = partial(client("cloudwatch").delete_alarms, AlarmNames=[name])
    return Created(name, {"Arn": alarm.place.arn("cloudwatch", f"alarm:{name}")}, remove)


def _dashboard(client: Clients, dashboard: Resource) -> Created:
    name, body = dashboard.name("DashboardName", 255), dashboard.properties["DashboardBody"]
    for widget in json.loads(body)["widgets"]:
        if widget.get("type") in ("metric", "log") and "region" not in widget["properties"]:
            raise ValueError(f"the dashboard body is invalid: a {widget['type']} widget needs a region")
    client("cloudwatch").put_dashboard(DashboardName=name, DashboardBody=body)
    return Created(name, {}, partial(client("cloudwatch").delete_dashboards, DashboardNames=[name]))


def _topic(client: Clients, topic: Resource) -> Created:
    name, properties = topic.name("TopicName", 256), topic.properties
    attributes = {key: value for key, value in properties.items() if key not in ("TopicName", "Tags", "Subscription")}
    arn = call(client("sns"), "create_topic", properties, Name=name, Attributes=attributes)["TopicArn"]
    for subscription in properties.get("Subscription", []):
        call(client("sns"), "subscribe", subscription, TopicArn=arn)
    return Created(arn, {"TopicArn": arn, "TopicName": name}, partial(client("sns").delete_topic, TopicArn=arn))


def _topic_policy(client: Clients, policy: Resource) -> Created:
    attribute = {"AttributeName": "Policy", "AttributeValue": policy.properties["PolicyDocument"]}
    for arn in policy.properties.get("Topics") or [policy.properties["TopicArn"]]:
        call(client("sns"), "set_topic_attributes", attribute, TopicArn=arn)
    return Created(policy.name("Id"))


def _subscription(client: Clients, subscription: Resource) -> Created:
    properties = subscription.properties
    attributes = {k: v for k, v in properties.items() if k not in ("TopicArn", "Protocol", "Endpoint", "Region")}
    reply = call(client("sns"), "subscribe", properties, Attributes=attributes, ReturnSubscriptionArn=True)
    arn = reply["SubscriptionArn"]
    return Created(arn, {"Arn": arn}, partial(client("sns").unsubscribe, SubscriptionArn=arn))


MONITORING_RESOURCES: dict[str, Callable[[Clients, Resource], Created]] = {
    "AWS::CloudWatch::Alarm": _alarm,
    "AWS::CloudWatch::Dashboard": _dashboard,
    "AWS::Logs::LogGroup": _log_group,
    "AWS::Logs::MetricFilter": _metric_filter,
    "AWS::SNS::Subscription": _subscription,
    "AWS::SNS::Topic": _topic,
    "AWS::SNS::TopicInlinePolicy": _topic_policy,
    "AWS::SNS::TopicPolicy": _topic_policy,
}
