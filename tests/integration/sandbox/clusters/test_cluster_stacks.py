from poolkeeper.domain.cluster.control_plane import VpcInput
from poolkeeper.stacks.control_plane import network
from tests.integration.sandbox.clusters.rig import unique, until
from tests.integration.sandbox.compute.rig import ZONES, refused


def test_a_cluster_takes_one_change_and_one_minor_at_a_time_and_a_leaked_interface_holds_its_vpc(cloud):
    name, eks = unique("made"), cloud.eks
    vpc, subnets = network(name, VpcInput(availabilityZones=ZONES[:2]))

    def resources(logging=(), **access):
        types = {"ClusterLogging": {"EnabledTypes": [{"Type": each} for each in logging]}}
        own = {"Name": name, "Version": "1.33", "RoleArn": cloud.node_role, "Logging": types}
        cluster = own | {"ResourcesVpcConfig": {"SubnetIds": subnets, **access}}
        return {"Cluster": ("EKS::Cluster", cluster)} | {
            key: (each["Type"].removeprefix("AWS::"), each["Properties"], each.get("DependsOn", []))
            for key, each in vpc.items()
        }

    cloud.stack(name, resources(), "CREATE_COMPLETE")
    both = resources(["api"], EndpointPrivateAccess=True)
    assert "Only one type of update" in cloud.stack(name, both, "UPDATE_ROLLBACK_COMPLETE")

    eks.create_addon(clusterName=name, addonName="coredns", serviceAccountRoleArn=cloud.node_role)
    until(lambda: eks.describe_addon(clusterName=name, addonName="coredns")["addon"]["status"] == "DEGRADED")
    with refused("InvalidParameterException", "between 33 and 126"):
        eks.update_cluster_version(name=name, version="1.34", clientRequestToken="x" * 32)
    eks.update_addon(clusterName=name, addonName="coredns")
    until(lambda: "serviceAccountRoleArn" not in eks.describe_addon(clusterName=name, addonName="coredns")["addon"])
    with refused("InvalidParameterException", "not supported"):
        eks.create_addon(clusterName=name, addonName="kube-proxy", addonVersion="v1.34.0-eksbuild.1")
    with refused("InvalidParameterException", "from 1.33 to 1.35"):
        eks.update_cluster_version(name=name, version="1.35")
    cloud.clusters.add_fault({"kind": "upgrade-insight"})
    with refused("InvalidStateException"):
        eks.update_cluster_version(name=name, version="1.34")
    update = eks.update_cluster_version(name=name, version="1.34", force=True)["update"]
    until(lambda: eks.describe_update(name=name, updateId=update["id"])["update"]["status"] == "Successful")
    described = eks.describe_cluster(name=name)["cluster"]
    assert described["version"] == "1.34"

    config = described["resourcesVpcConfig"]
    cloud.ec2.create_network_interface(SubnetId=config["subnetIds"][0], Groups=[config["clusterSecurityGroupId"]])
    cloud.cfn.delete_stack(StackName=name)
    assert "DependencyViolation" in cloud.settled_stack(name, "DELETE_FAILED")
    assert name not in eks.list_clusters()["clusters"]
    assert cloud.ec2.describe_security_groups(GroupIds=[config["clusterSecurityGroupId"]])["SecurityGroups"]
