"""Giving a sibling group all that others have attached to the group that it replaces."""

from poolkeeper.domain.names import AUTOSCALER_TAG
from poolkeeper.services.rollout.step import Step
from poolkeeper.stacks.tags import group_tags

# AWS, EKS, eksctl and we tag each group for what it is, so these would be false on another.
_OWNERS_TAGS = ("aws:", "eks:", "alpha.eksctl.io/", "eksctl.", "poolkeeper.io/", "kubernetes.io/cluster/")


def carry_attachments(step: Step) -> None:
    """Every step does, so that what is attached in the middle of a long roll goes along too."""
    run, work, groups = step.run, step.operation.work, step.inventory.groups
    old, new = groups.get(work.before_stack or ""), groups.get(work.after_stack or "")
    if not (work.moves_group and work.is_rollout and old and new and work.before and work.after):
        return
    own = set(work.before.target_group_arns or [])
    sources = {name: kind for name, kind in old.traffic_sources.items() if name not in own | new.traffic_sources.keys()}
    run.aws.groups.attach(new.name, sources)

    names = run.cluster.name, run.cluster.eks_name
    ours = {*group_tags(work.before, *names), AUTOSCALER_TAG, f"k8s.io/cluster-autoscaler/{run.cluster.eks_name}"}
    tags = {k: v for k, v in old.tags.items() if k not in ours | new.tags.keys() and not k.startswith(_OWNERS_TAGS)}
    for propagate in (True, False):
        run.aws.groups.tag(new.name, {k: v for k, v in tags.items() if (k in old.propagated) == propagate}, propagate)

    if not step.journal.hooks_copied:
        run.aws.groups.copy_hooks(old.name, new.name)
        step.journal.hooks_copied = True
