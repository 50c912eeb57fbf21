"""Keeping a campaign within one item of the table, and one answer of the API, until its end."""

from collections.abc import Iterator

from poolkeeper.domain.fleet.campaign import Campaign, Target
from poolkeeper.domain.ids import operation_id


def lighter_forms(campaign: Campaign) -> Iterator[Campaign]:
    """Each has less text for people than the last. A target's operation still tells why it failed."""
    for listed in (200, 20, 1):
        light = campaign.model_copy(deep=True)
        del light.warnings[listed:]
        for control in light.controls[:-listed]:
            control.reason, control.detail = None, None
        for stage in light.stages:
            for target in [target for target in stage.targets if target.reason][listed:]:
                target.reason = None
        yield light


def at_its_largest(campaign: Campaign) -> Campaign:
    """As it would be once every target has had an operation, and another that has rolled it back."""

    def carried_out(target: Target) -> Target:
        return target.model_copy(update={"operation_id": operation_id(campaign.created_at), "status": "SUCCEEDED"})

    stages = [*campaign.stages, *campaign.stages]
    grown = [stage.model_copy(update={"targets": list(map(carried_out, stage.targets))}) for stage in stages]
    return campaign.model_copy(update={"stages": grown})
