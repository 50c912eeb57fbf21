"""What must hold whenever no operation is in flight. Each check reads a snapshot and yields its findings."""

import re
from datetime import datetime
from itertools import combinations

from tests.chaos.apps import at_risk
from tests.support.box import ENDED
from tests.support.kinds import RESTING_BUDGETS
from tests.support.kube import is_ready

POOL_KEY = "poolkeeper.io/pool"
DETACHED = "poolkeeper-detached"
AUTOSCALER_TAG = "k8s.io/cluster-autoscaler/enabled"
MARK_WORDS = ("poolkeeper", "scale-down-disabled", "exclude-from-external-load-balancers")
SOUND_STACKS = ("CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE")
_BUILT_IN_TAG = re.compile(r"Name$|aws:|eks:|(poolkeeper|k8s|kubernetes)\.io/")  # tags that no user asked for


def tags_of(thing):
    return {tag["Key"]: tag["Value"] for tag in thing.get("Tags", [])}


def members_of(group):
    return [member for member in group["Instances"] if not member["LifecycleState"].startswith("Terminat")]


def _owned_stacks(world):
    return {ref["name"] for pool in world.pools.values() for ref in [pool.get("stack"), *pool["leftovers"]] if ref}


def _ready_pools(world):
    """Name, spec and group. A pool in ERROR has said that it needs a repair, and is judged after that."""
    for name, pool in world.pools.items():
        if pool["status"] == "READY" and (group := world.groups.get(pool.get("stack", {}).get("name"))):
            yield name, pool["spec"], group


def _claimed(world, node_pool):
    claims = (claim for claim in world.claims if claim["metadata"]["labels"]["karpenter.sh/nodepool"] == node_pool)
    live = (claim for claim in claims if "deletionTimestamp" not in claim["metadata"])
    return [claim.get("status", {}).get("providerID", "").rpartition("/")[2] for claim in live]


def _ready_node_pools(world):
    for name, pool in world.pools.items():
        if pool["status"] == "READY" and pool["spec"].get("kind") == "karpenter":
            yield name, pool["spec"]


def _running_nodes(world):
    return {name: node for name, node in world.nodes.items() if name in world.instances}


def every_accepted_operation_ends(world):
    for lost in sorted(world.accepted - world.operations.keys()):
        yield f"operation {lost} was accepted and is not in the table"
    for name, operation in world.operations.items():
        if operation["status"] not in ENDED or "finishedAt" not in operation:
            yield f"operation {name} is still {operation['status']}: {operation['statusMessage']}"


def _requested(world):
    """An evacuation answers AWS's notice that an instance is ending, and takes no lock."""
    return {name: operation for name, operation in world.operations.items() if operation["type"] != "evacuate"}


def no_request_runs_twice(world):
    for name, operation in _requested(world).items():
        if operation.get("parent", name) not in world.accepted:
            yield f"operation {name} ({operation['type']}) was nobody's answer"


def never_two_on_one_pool(world):
    on_pools = sorted((o for o in _requested(world).values() if "nodePool" in o), key=lambda o: o["id"])
    for first, second in combinations(on_pools, 2):
        end = first.get("finishedAt")
        apart = end and datetime.fromisoformat(end) <= datetime.fromisoformat(second["createdAt"])
        if first["nodePool"] == second["nodePool"] and not apart:
            yield f"operations {first['id']} and {second['id']} both held pool {first['nodePool']}"


def no_budget_is_broken(world):
    for app, (fewest, promised) in world.budgets.items():
        if fewest < promised:
            yield f"app {app} fell to {fewest} Ready pods, under its budget of {promised}"


def what_a_plan_called_safe_is_safe(world):
    for showing in world.showings:
        operations = (world.operations.get(name, {}) for name in showing.operations)
        if showing.fewest < showing.floor and not any(showing.workload in at_risk(one) for one in operations):
            yield f"{showing.workload} fell to {showing.fewest} Ready pods, under its floor of {showing.floor}"


def no_job_fails_for_good(world):
    """The count of failures is ahead of the condition, which waits for the Job's other pods to stop."""
    for name, job in world.jobs.items():
        status = job.get("status", {})
        given_up = any(c["type"] == "Failed" and c["status"] == "True" for c in status.get("conditions", []))
        if given_up or status.get("failed", 0) > job["spec"]["backoffLimit"]:
            yield f"Job {name} has failed for good, after {status.get('failed', 0)} failed pods"


def no_pod_is_left_detached(world):
    """One that has been evicted keeps the label while it stops."""
    for name, pod in world.pods.items():
        meta = pod["metadata"]
        if meta.get("labels", {}).get("pod-template-hash") == DETACHED and "deletionTimestamp" not in meta:
            yield f"pod {name} is still detached from its ReplicaSet"


def no_instance_is_orphaned(world):
    owned = _owned_stacks(world)
    kept = {member["InstanceId"] for name in owned & world.groups.keys() for member in members_of(world.groups[name])}
    kept |= {instance for name in owned for instance in _claimed(world, name)}
    for name in sorted(world.instances.keys() - kept):
        yield f"instance {name} runs outside every pool"


def no_stack_is_orphaned(world):
    owned = _owned_stacks(world)
    of_aws = {"stack": world.stacks, "group": world.groups, "launch template": world.templates}
    for kind, found in (of_aws | {"NodePool": world.node_pools, "EC2NodeClass": world.node_classes}).items():
        for name in sorted(found.keys() - owned):
            yield f"{kind} {name} belongs to no pool"
    for name, pool in world.pools.items():
        if pool["leftovers"] and pool["status"] != "ERROR":
            yield f"pool {name} is {pool['status']} and has a stack left over"


def no_cordon_is_orphaned(world):
    for name, node in _running_nodes(world).items():
        if node["spec"].get("unschedulable"):
            yield f"node {name} is cordoned"


def no_mark_is_orphaned(world):
    for name, node in _running_nodes(world).items():
        meta, taints = node["metadata"], node["spec"].get("taints", [])
        # Karpenter copies its NodePool's annotation, which says what a node runs, as an instance's tag does.
        lasting = {POOL_KEY, "poolkeeper.io/config"} if "karpenter.sh/nodepool" in meta["labels"] else {POOL_KEY}
        for key in [*meta.get("annotations", {}), *meta["labels"], *(taint["key"] for taint in taints)]:
            if key not in lasting and any(word in key for word in MARK_WORDS):
                yield f"node {name} still has {key}"


def no_protection_is_orphaned(world):
    for group in world.groups.values():
        for member in members_of(group):
            if member["ProtectedFromScaleIn"]:
                yield f"instance {member['InstanceId']} is protected from scale-in"
    for name, _, group in _ready_pools(world):
        suspended = sorted(process["ProcessName"] for process in group["SuspendedProcesses"])
        if suspended != ["AZRebalance"]:
            yield f"the group of pool {name} has {suspended} suspended"


def no_lock_is_orphaned(world):
    for name, pool in world.pools.items():
        if "operationId" in pool:
            yield f"pool {name} is locked by {pool['operationId']}"
    for holder in sorted(world.slots):
        yield f"operation {holder} holds a stack slot"


def the_table_agrees_with_aws(world):
    for name, pool in world.pools.items():
        ref = pool.get("stack", {})
        stack = world.stacks.get(ref.get("name"))
        if pool["status"] not in ("READY", "ERROR"):
            yield f"pool {name} rests as {pool['status']}"
        elif pool["status"] == "ERROR":
            if not pool["statusMessage"]:
                yield f"pool {name} is in ERROR without a cause"
        elif ref.get("kind") == "karpenter":
            yield from _node_pool_differences(world, name, pool["spec"])
        elif not stack or stack["StackId"] != ref.get("id") or ref["name"] not in world.groups:
            yield f"pool {name} is READY without its stack or its group"
        elif stack["StackStatus"] not in SOUND_STACKS:
            yield f"pool {name} is READY and its stack is {stack['StackStatus']}"
    for name, spec, group in _ready_pools(world):
        scaling, tags = spec["autoscaling"], tags_of(group)
        pairs = {
            "bounds": ((scaling["minSize"], scaling["maxSize"]), (group["MinSize"], group["MaxSize"])),
            "subnets": (sorted(spec["subnetIds"]), sorted(group["VPCZoneIdentifier"].split(","))),
            "image": (spec["image"], world.templates.get(world.pools[name]["stack"]["name"], {}).get("ImageId")),
            "tags": (spec["tags"], {key: value for key, value in tags.items() if not _BUILT_IN_TAG.match(key)}),
            "autoscaling": (scaling["enabled"], AUTOSCALER_TAG in tags),
        }
        if not scaling["enabled"]:
            pairs["size"] = spec["size"], group["DesiredCapacity"]
        for field, (stored, real) in pairs.items():
            if stored != real:
                yield f"pool {name} has {field} {stored} in the table and {real} in AWS"


def _node_pool_differences(world, name, spec):
    if name not in world.node_pools or name not in world.node_classes:
        yield f"pool {name} is READY without its NodePool or its class"
        return
    node_pool, node_class = world.node_pools[name]["spec"], world.node_classes[name]["spec"]
    pairs = {
        "image": ([{"id": spec["image"]}], node_class["amiSelectorTerms"]),
        "subnets": (sorted(spec["subnetIds"]), sorted(term["id"] for term in node_class["subnetSelectorTerms"])),
        "budgets": (RESTING_BUDGETS, node_pool["disruption"]["budgets"]),
        "limits": (None, node_pool.get("limits")),
    }
    for field, (stored, real) in pairs.items():
        if stored != real:
            yield f"pool {name} should have {field} {stored}, and has {real} in Kubernetes"


def pools_are_as_their_operations_said(world):
    for name, promise in world.promises.items():
        if promise is None and name in world.pools:
            yield f"pool {name} should be gone"
        elif promise is not None and world.pools.get(name, {}).get("status") != "READY":
            yield f"pool {name} should be READY, and is {world.pools.get(name, {}).get('status', 'gone')}"
    ready = [
        (name, {**spec, "size": group["DesiredCapacity"]}, [member["InstanceId"] for member in members_of(group)])
        for name, spec, group in _ready_pools(world)
    ] + [(name, {**spec, "size": None}, _claimed(world, name)) for name, spec in _ready_node_pools(world)]
    for name, found, members in ready:
        machines = [world.instances[member] for member in members if member in world.instances]
        for field, wanted in (world.promises.get(name) or {}).items():
            if field == "size" and found["size"] is None:
                continue  # it is Karpenter's
            if field == "nodeImage":
                values = [machine["ImageId"] for machine in machines]
            elif field == "nodeTags":
                values = [{key: tags_of(machine).get(key) for key in wanted} for machine in machines]
            else:
                values = [found[field]]
            if any(value != wanted for value in values):
                yield f"pool {name} should have {field} {wanted}, and has {values}"


def every_machine_is_a_ready_node(world):
    for name, _, group in _ready_pools(world):
        nodes = [world.nodes.get(member["InstanceId"]) for member in members_of(group)]
        ready = sum(bool(node and is_ready(node)) for node in nodes)
        if not ready == len(nodes) == group["DesiredCapacity"]:
            yield f"pool {name} wants {group['DesiredCapacity']} nodes, and {ready} of its {len(nodes)} are Ready"


def no_execution_outlives_its_operation(world):
    for execution in world.executions:
        yield f"execution {execution} still runs"


def every_ending_is_announced(world):
    for name, operation in world.operations.items():
        if operation["status"] in ENDED and (name, operation["status"]) not in world.announced:
            yield f"no event told that operation {name} ended as {operation['status']}"


# An operation ends only when its clean-up is done, so these get no time to come true.
AT_ONCE = (
    every_accepted_operation_ends,
    no_request_runs_twice,
    never_two_on_one_pool,
    no_budget_is_broken,
    what_a_plan_called_safe_is_safe,
    no_job_fails_for_good,
    no_pod_is_left_detached,
    no_instance_is_orphaned,
    no_stack_is_orphaned,
    no_cordon_is_orphaned,
    no_mark_is_orphaned,
    no_protection_is_orphaned,
    no_lock_is_orphaned,
    the_table_agrees_with_aws,
    pools_are_as_their_operations_said,
)
SOON = (every_machine_is_a_ready_node, no_execution_outlives_its_operation, every_ending_is_announced)


def findings(world, checks=AT_ONCE + SOON):
    return [f"{check.__name__}: {finding}" for check in checks for finding in check(world)]
