"""The further stacks of a cluster, which its record names before they exist and until they are gone."""

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.services.execution.converge import NEVER_LIVED, StackWork
from poolkeeper.services.execution.run import AT_ONCE, Outcome, TaskRun
from poolkeeper.stacks.template import Template


def deploy_extra_stack(run: TaskRun, key: str, name: str, template: Template) -> Outcome | dict[str, str]:
    """Returns the stack's outputs once it is in place."""
    cluster = run.cluster
    if key not in cluster.extra_stacks:
        cluster.extra_stacks[key] = StackRef(name=name)
        run.save(cluster)
    # By name, so that a stack that failed earlier, or was deleted by hand, makes way for a new one.
    ref = StackRef(name=cluster.extra_stacks[key].name)
    work = StackWork(run, ref, "part", may_remove=True)
    if work.stack and work.stack.status in NEVER_LIVED and not work.was_made_with(template):
        return work.remove() or AT_ONCE
    if outcome := work.converge(template):
        return outcome
    assert work.stack
    if cluster.extra_stacks[key] != ref:
        cluster.extra_stacks[key] = ref
        run.save(cluster)
    return work.stack.outputs


def remove_extra_stack(run: TaskRun, key: str) -> Outcome | None:
    cluster = run.cluster
    if ref := cluster.extra_stacks.get(key):
        if outcome := StackWork(run, StackRef(name=ref.name), "remove-part").remove():
            return outcome
        del cluster.extra_stacks[key]
        run.note("StackDeleted", f"Stack {ref.name} is gone")
        run.save(cluster, also=(run.context.store.disown_stack(cluster, ref.name),))
    return None
