"""The routes about all clusters at once: their status, their pause and their campaigns."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

from poolkeeper_client import models
from poolkeeper_client.calls import Body, Calls, Terms, parse, with_reason
from poolkeeper_client.campaign_bodies import CampaignRequest
from poolkeeper_client.errors import CampaignTimeout
from poolkeeper_client.models import Campaign


class FleetCalls(Calls):
    def get_fleet(self) -> models.Fleet:
        return self._get(models.Fleet, ["fleet"])

    def pause_fleet(self, *, reason: str | None = None) -> models.Fleet:
        """No operation of any cluster retires another node, nor does a later one, until `resume_fleet`."""
        return parse(models.Fleet, self._transport.send("POST", ["fleet", "pause"], {}, with_reason(None, reason)))

    def resume_fleet(self, *, reason: str | None = None) -> models.Fleet:
        """Operations that are paused for a reason of their own stay so."""
        return parse(models.Fleet, self._transport.send("POST", ["fleet", "resume"], {}, with_reason(None, reason)))

    def fleet_status(
        self, cluster: str | None = None, *, labels: Mapping[str, str] | None = None, state: str | None = None
    ) -> Iterator[models.Observation]:
        """Each pool as the background pass last saw it. `labels` are those that its cluster must have."""
        label = ",".join(f"{key}={value}" for key, value in (labels or {}).items()) or None
        query = {"cluster": cluster, "label": label, "state": state}
        return self._list(models.Observation, "nodePools", ["fleet", "status"], query)

    def start_campaign(self, body: CampaignRequest, **terms: Unpack[Terms]) -> Campaign | None:
        """With `minReleaseAge`, the answer is None if no pool is behind, or a like campaign if one is running."""
        reply = self._start("POST", ["campaigns"], body, {}, terms)
        return None if reply is None else _campaign_in(reply)

    def plan_campaign(self, body: CampaignRequest) -> Campaign:
        """The campaign as it would start. It is not stored, and its `plan_id` is the `plan` of `start_campaign`."""
        return _campaign_in(self._transport.send("POST", ["campaigns"], {"dryRun": True}, body))

    def list_campaigns(self) -> Iterator[Campaign]:
        """Newest first, and without their targets."""
        return self._list(Campaign, "campaigns", ["campaigns"])

    def get_campaign(self, campaign_id: str) -> Campaign:
        return self._get(Campaign, ["campaigns", campaign_id])

    def approve_campaign(self, campaign_id: str, stage: str, *, reason: str | None = None) -> Campaign:
        return self._steer(campaign_id, "approve", {"stage": stage}, reason)

    def pause_campaign(self, campaign_id: str, *, reason: str | None = None) -> Campaign:
        """Its running operations pause too."""
        return self._steer(campaign_id, "pause", {}, reason)

    def resume_campaign(
        self, campaign_id: str, *, skip: bool | Sequence[str] = False, reason: str | None = None
    ) -> Campaign:
        """`skip` names targets, as CLUSTER or CLUSTER/POOL. True stands for all that have failed."""
        named = skip if isinstance(skip, bool) else [skip] if isinstance(skip, str) else list(skip)
        return self._steer(campaign_id, "resume", {"skip": named} if named else {}, reason)

    def cancel_campaign(self, campaign_id: str, *, rollback: bool = False, reason: str | None = None) -> Campaign:
        return self._steer(campaign_id, "cancel", {"rollback": rollback}, reason)

    def watch_campaign(
        self, campaign: Campaign, *, timeout: float | None = None, interval: float = 2
    ) -> Iterator[Campaign]:
        """Yields the campaign, and again whenever it changes, until it has ended, is paused or awaits an approval."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        yield campaign
        while not campaign.at_rest:
            if (left := deadline - time.monotonic()) <= 0:
                raise CampaignTimeout(campaign)
            time.sleep(min(interval, left))
            if (latest := self.get_campaign(campaign.id)) != campaign:
                yield (campaign := latest)

    def _steer(self, campaign_id: str, action: str, body: Body, reason: str | None) -> Campaign:
        return _campaign_in(self._start("POST", ["campaigns", campaign_id, action], body, {}, {"reason": reason}))


def _campaign_in(reply: dict[str, Any] | None) -> Campaign:
    return parse(Campaign, (reply or {}).get("campaign"))
