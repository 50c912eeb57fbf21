"""Planning which EKS add-ons are installed, moved or given other settings, and where each gets its rights."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from poolkeeper.aws.eks import Upgrades
from poolkeeper.domain.cluster.addons import (
    CORE_ADDONS,
    POD_IDENTITY_AGENT,
    Addon,
    AddonIdentity,
    AddonInput,
    AddonOffer,
    addon_version,
    spelt_out,
    versions_on_the_way,
)
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.cluster.service_accounts import ServiceAccount
from poolkeeper.domain.errors import Finding, Invalid, Unreachable
from poolkeeper.domain.plan.plan import Change
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.kube.applier import has_pod_identity_agent
from poolkeeper.services.clusters.tasks.service_accounts import objections_to_rights
from poolkeeper.services.context import Context

# What eksctl and EKS's guides call an add-on's role. The templates grant passing these.
_USUAL_ROLES = ("eksctl-*", "AmazonEKS*")
_ASK = "ask whoever deploys Poolkeeper to"


@dataclass
class AddonPlanner:
    context: Context
    cluster: Cluster
    plane: ControlPlane | None
    version: str | None  # The Kubernetes version that the request names.
    accounts: Collection[ServiceAccount] = ()  # Those of the same document.
    warnings: list[Finding] = field(default_factory=list)  # They hold even if nothing is to be done.
    _proposal: Proposal = field(default_factory=lambda: Proposal("addons", ""))
    _moves: dict[str, list[str]] = field(default_factory=dict)  # By add-on, the versions that it goes through.
    _settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    _complaints: list[tuple[str, str]] = field(default_factory=list)

    def propose(self, asked: dict[str, AddonInput] | None, core: bool) -> Proposal | None:
        """What is asked is remembered, for an upgrade that names no add-ons."""
        wants_agent = any(account.type == "pod-identity" for account in self.accounts)
        if not self._target or (asked is None and not (self._upgrading or core or wants_agent)):
            return None
        named = self._stored if asked is None else asked
        for name in dict.fromkeys(
            [*(CORE_ADDONS if core else ()), *named, *(self._installed if self._upgrading else ())]
        ):
            # What was asked earlier has been done, so only its pin still counts.
            wanted = named.get(name, AddonInput())
            self._plan(name, AddonInput(version=wanted.version) if asked is None else wanted, name in named)
        if wants_agent or any(settings.get("podIdentity") for settings in self._settings.values()):
            self._put_agent_first()
        Invalid.raise_for(self._complaints)
        moves, proposal = self._moves, self._proposal
        if not moves and not self._upgrading and named == self._stored:
            return None
        if self._upgrading and (others := [n for n in CORE_ADDONS if n not in self._installed and n not in moves]):
            message = f"Not EKS add-ons here, and so yours to upgrade if you run them: {', '.join(others)}."
            proposal.warnings.append(Finding(code="SelfManagedAddons", message=message))
        proposal.summary = f"Set add-ons {', '.join(moves)}" if moves else "Note the add-ons' versions"
        proposal.payload = {
            "moves": [[name, version] for name, versions in moves.items() for version in versions],
            "settings": self._settings,
            "new": [name for name in moves if name not in self._installed],
            "named": {name: addon.wire() for name, addon in named.items()},
            "settles": self._upgrading,
        }
        return proposal

    def propose_health_check(self) -> Proposal | None:
        """Most add-ons cannot start before there are nodes. A mere new version does not answer for an old fault."""
        ailing = {
            name for name in self._moves if name in self._installed and self._installed[name].status == "DEGRADED"
        }
        if not (names := [name for name in self._moves if name not in ailing or name in self._settings]):
            return None
        return Proposal("addons", f"Wait for add-ons {', '.join(names)} to be healthy", {"check": names}, part="health")

    def _plan(self, name: str, wanted: AddonInput, is_named: bool) -> None:
        found = self._installed.get(name)
        present, pin = found.version if found else None, wanted.version
        if found and not self._upgrading and pin in ("default", present):
            goal, offer = found.version, None
        elif (offer := self._eks.offer(name, self._target)) is None and not is_named:
            message = f"Add-on {name} has no version for {self._target}, and is left at {present}."
            self._proposal.blockers.append(Finding(code="AddonIncompatible", message=message))
            return
        elif offer is None or pin not in ("default", *offer.versions):
            choices = f"; it has {', '.join(offer.versions[:5])}" if offer else ""
            self._complaints.append((f"addons.{name}", f"EKS has no {pin} version for {self._target}{choices}"))
            return
        else:
            goal = addon_version(present, offer, self._upgrading) if pin == "default" else pin
        if goal != present:
            self._change(name, "", present, goal)
        self._plan_settings(name, wanted, found, self._identities(name, wanted, goal, None if found else offer))
        if goal != present or name in self._settings or (found and found.status in ("CREATE_FAILED", "UPDATE_FAILED")):
            self._moves[name] = [*(versions_on_the_way(name, present, goal, offer) if offer else ()), goal]
            self._check_kept_role(name, found)
        elif found and found.status == "DEGRADED":
            self.warnings.append(Finding(code="AddonDegraded", message=f"Add-on {name} is degraded: {found.issues}."))

    def _identities(
        self, name: str, wanted: AddonInput, goal: str, new: AddonOffer | None
    ) -> list[AddonIdentity] | None:
        """A new add-on that calls AWS gets the recommended rights unasked, as without any it would crash for ever."""
        says_nothing = not (wanted.rights or wanted.role_arn) and wanted.pod_identity is None
        # The VPC CNI runs in the node's network, on the node's role.
        lacks_rights = says_nothing and new and goal in new.needing_rights and name != "vpc-cni"
        if wanted.rights != "recommended" and not lacks_rights:
            return wanted.pod_identity
        recommended = self._eks.recommended_policies(name, goal)
        accounts = [*self.accounts, *(kept.spec for kept in self.cluster.applied.service_accounts.values())]
        if lacks_rights and recommended.keys() & {account.name for account in accounts}:
            return None
        otherwise = "give it roleArn or podIdentity, or say `rights: elsewhere` if its pods get rights another way"
        if not any(recommended.values()):
            self._complaints.append((f"addons.{name}", f"EKS recommends no policies for it; {otherwise}"))
        elif not self.context.settings.workload_boundary:
            cause = f"needs rights in AWS, and a role for it needs a permissions boundary; {_ASK} set WorkloadBoundary"
            self._complaints.append((f"addons.{name}", f"{cause}, {otherwise}"))
        else:
            listed = [{"serviceAccount": account, "policyArns": arns} for account, arns in recommended.items() if arns]
            return [AddonIdentity.model_validate(identity) for identity in listed]
        return None

    def _plan_settings(
        self, name: str, wanted: AddonInput, found: Addon | None, identities: list[AddonIdentity] | None
    ) -> None:
        if wanted.role_arn and wanted.role_arn != (role := found.role_arn if found else None):
            self._set(name, "roleArn", role, wanted.role_arn)
            if not self._may_pass(wanted.role_arn):
                message = f"is not in the deployment's AllowedWorkloadRoles parameter; {_ASK} add it"
                self._complaints.append((f"addons.{name}.roleArn", message))
        values = wanted.configuration
        if values is not None and not (found.is_configured_as(values) if found else not values):
            self._set(name, "configuration", found.configuration or None if found else None, values)
        # Pod Identity would win over a role that is named in its place.
        identities = [] if identities is None and wanted.role_arn else identities
        if identities is None:
            return
        live, last = self._eks.pod_identities(found) if found else {}, self._stored.get(name, AddonInput())
        # The policies of a role that we made are known only from what was last asked.
        as_last_asked = (last.rights, last.pod_identity) == (wanted.rights, wanted.pod_identity)
        if live.keys() != {one.service_account for one in identities} or not all(
            live[one.service_account] == one.role_arn if one.role_arn else as_last_asked for one in identities
        ):
            self._set(name, "podIdentity", live or None, [one.wire() for one in identities])
            self._complaints += [
                (f"addons.{name}.podIdentity[{index}]{where}", message)
                for index, one in enumerate(identities)
                for where, message in objections_to_rights(
                    self.context, self.cluster, one.role_arn, one.policy_arns, True
                )
            ]

    def _check_kept_role(self, name: str, found: Addon | None) -> None:
        replaced = any(self._settings.get(name, {}).get(key) for key in ("roleArn", "podIdentity"))
        if found and found.role_arn and not replaced and not self._may_pass(found.role_arn):
            message = (
                f"Add-on {name} cannot be updated without passing its role {found.role_arn} on. "
                "Ask whoever deploys Poolkeeper to add that to AllowedWorkloadRoles."
            )
            self._proposal.blockers.append(Finding(code="AddonRoleNotAllowed", message=message))

    def _put_agent_first(self) -> None:
        if POD_IDENTITY_AGENT not in {*self._installed, *self._moves} and not self._runs_its_own_agent():
            self._plan(POD_IDENTITY_AGENT, AddonInput(), is_named=True)
        self._moves = dict(sorted(self._moves.items(), key=lambda move: move[0] != POD_IDENTITY_AGENT))

    def _runs_its_own_agent(self) -> bool:
        with suppress(Unreachable):
            return bool(self.plane and self.cluster.identity) and has_pod_identity_agent(
                self.context.kube(self.cluster).api
            )
        return False

    def _set(self, name: str, setting: str, before: Any, after: Any) -> None:
        self._settings.setdefault(name, {})[setting] = after
        self._change(name, f".{setting}", before, after)

    def _change(self, name: str, setting: str, before: Any, after: Any) -> None:
        self._proposal.changes.append(
            Change(field=f"addons.{name}{setting}", before=before, after=after, effect="in-place")
        )

    def _may_pass(self, role_arn: str) -> bool:
        patterns = [*(f"*:role/{name}" for name in _USUAL_ROLES), *self.context.settings.allowed_workload_roles]
        return any(fnmatchcase(role_arn, pattern) for pattern in patterns)

    @property
    def _target(self) -> str:
        return self.version or (self.plane.version if self.plane else "")

    @property
    def _upgrading(self) -> bool:
        owed = self.cluster.applied.addons_owed
        return bool(self.plane and self.version and (self.version != self.plane.version or owed))

    @cached_property
    def _stored(self) -> dict[str, AddonInput]:
        return {name: AddonInput.model_validate(spelt_out(one)) for name, one in self.cluster.applied.addons.items()}

    @cached_property
    def _eks(self) -> Upgrades:
        return self.context.aws(self.cluster).upgrades(self.cluster.eks_name)

    @cached_property
    def _installed(self) -> dict[str, Addon]:
        return self._eks.addons() if self.plane else {}
