"""Campaigns. Each is one item, and every write is conditional on the revision that was read."""

from collections.abc import Sequence

from poolkeeper.domain import limits
from poolkeeper.domain.fleet.campaign import Campaign
from poolkeeper.domain.fleet.campaign_size import at_its_largest, lighter_forms
from poolkeeper.domain.model import Model
from poolkeeper.store import items
from poolkeeper.store.items import Listing
from poolkeeper.store.table import Item, Table, Write, item_bytes

PARTITION = "CAMPAIGNS"
# For the times, controls and reasons that even its lightest form keeps.
_ROOM_FOR_TEXT = 60_000


class _Likeness(Model):
    campaign_id: str


def read_campaign(table: Table, campaign_id: str) -> Campaign | None:
    item = table.get((PARTITION, campaign_id))
    return campaign_of(item) if item else None


def campaign_of(item: Item) -> Campaign:
    campaign = items.read(Campaign, item)
    campaign.revision, campaign.stored_phase = item["revision"], item["phase"]
    return campaign


def read_campaigns(table: Table, after: str | None, limit: int) -> Listing[Campaign]:
    return items.page(table, Campaign, PARTITION, after=after, limit=limit, descending=True)


def campaigns_in_need_of_an_execution(table: Table) -> list[str]:
    return [campaign_id for campaign_id, _ in items.active_keys(table, PARTITION)]


def like_campaign(table: Table, likeness: str) -> Campaign | None:
    found = items.get(table, _Likeness, ("CAMPAIGNS-LIKE", likeness))
    return read_campaign(table, found.campaign_id) if found else None


def has_room_to_finish(campaign: Campaign) -> bool:
    return item_bytes(items.packed(at_its_largest(campaign))) <= limits.ITEM_BYTES - _ROOM_FOR_TEXT


def write_campaign(table: Table, campaign: Campaign, retention_days: int, also: Sequence[Write] = ()) -> None:
    item = items.item_of(campaign, lighter_forms(campaign)) | {
        "revision": campaign.revision + 1,
        "phase": campaign.phase,
    }
    if campaign.phase != campaign.stored_phase:
        item["announce"] = "yes"
    if campaign.finished:
        item |= table.expiry(retention_days * 86400)
    elif not campaign.is_idle:
        item |= {"activePk": PARTITION, "activeSk": campaign.id}
    key, writes = (PARTITION, campaign.id), list(also)
    if campaign.revision:
        writes.append(Write("Put", key, item, condition="revision = :r", values={":r": campaign.revision}))
    else:
        writes.append(Write("Put", key, item, condition="attribute_not_exists(pk)"))
    if campaign.likeness and campaign.finished:
        writes.append(Write("Delete", ("CAMPAIGNS-LIKE", campaign.likeness)))
    elif campaign.likeness and not campaign.revision:
        mark = items.item_of(_Likeness(campaign_id=campaign.id))
        writes.append(Write("Put", ("CAMPAIGNS-LIKE", campaign.likeness), mark, condition="attribute_not_exists(pk)"))
    table.write(writes)
    campaign.revision, campaign.stored_phase = campaign.revision + 1, campaign.phase
