"""Who may reach whom in a cluster, by its security groups' rules."""

from itertools import product


def faults_of_network(box, cluster, instances):
    """`instances` has each node's security groups."""
    groups = {group["GroupId"]: group for group in box.aws("ec2").describe_security_groups()["SecurityGroups"]}
    plane = box.aws("eks").describe_cluster(name=cluster)["cluster"]["resourcesVpcConfig"]
    api = {plane["clusterSecurityGroupId"], *plane["securityGroupIds"]}

    def admits(target, source, protocol, port):
        return any(
            (
                rule["IpProtocol"] == "-1"
                or (rule["IpProtocol"] == protocol and rule["FromPort"] <= port <= rule["ToPort"])
            )
            and source & {pair["GroupId"] for pair in rule["UserIdGroupPairs"]}
            for group in target
            for rule in groups[group]["IpPermissions"]
        )

    def tagged(own):
        return [g for g in own if f"kubernetes.io/cluster/{cluster}" in {t["Key"] for t in groups[g].get("Tags", [])}]

    found = [f"{name} has the tagged groups {tagged(own)}" for name, own in instances.items() if len(tagged(own)) != 1]
    found += [f"{name} cannot reach the API" for name, own in instances.items() if not admits(api, own, "tcp", 443)]
    found += [f"the API cannot reach {name}" for name, own in instances.items() if not admits(own, api, "tcp", 10250)]
    return found + [
        f"{source} cannot reach {target} on {protocol} port 53"
        for source, target, protocol in product(instances, instances, ("tcp", "udp"))
        if not admits(instances[target], instances[source], protocol, 53)
    ]
