"""A short one of the runs that `make chaos` makes, and proof that its checks see what is really there."""

from tests.chaos import checks
from tests.chaos.doors import Request
from tests.chaos.run import run_seed
from tests.chaos.trial import Result, trial_on
from tests.support.waiting import until


def test_a_seeded_mix_of_operations_and_faults_leaves_nothing_behind(box):
    seed = 2
    result = Result(f"seed {seed}")
    try:
        run_seed(seed, box, result)
    finally:
        print(result.summary, *result.story, sep="\n")
    assert sum(count for (heading, _), count in result.figures.items() if heading.startswith("Operations")) >= 2


def test_the_checks_find_damage_done_to_a_live_pool(box):
    with trial_on(box, Result("damage")) as trial:
        trial.do(Request("create", None, {"name": "web", "size": 1, "instanceType": "m5.large"}))
        trial.serve("shop", "web")
        trial.judge()
        world, groups = trial.world(), box.aws("autoscaling")
        [group], [(instance, node)] = world.groups, world.nodes.items()

        marks = {"metadata": {"annotations": {"poolkeeper.io/marks": "{}"}}, "spec": {"unschedulable": True}}
        box.kube.patch_node(node["metadata"]["name"], marks)
        for pod in box.kube.pods("shop"):
            box.kube.delete("pods", pod["metadata"]["name"])
        groups.set_instance_protection(AutoScalingGroupName=group, InstanceIds=[instance], ProtectedFromScaleIn=True)
        groups.update_auto_scaling_group(AutoScalingGroupName=group, MaxSize=2)
        until(lambda: trial.world().budgets["shop"][0] == 0, "the watch to see the pods go")

        assert {finding.partition(":")[0] for finding in checks.findings(trial.world())} == {
            "no_budget_is_broken",
            "no_cordon_is_orphaned",
            "no_mark_is_orphaned",
            "no_protection_is_orphaned",
            "the_table_agrees_with_aws",
        }
