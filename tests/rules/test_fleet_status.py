"""The fleet's status is what the background pass has seen of the nodes that run."""

from unittest.mock import patch

import pytest

from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.paging import Paging
from poolkeeper.services.fleet.observer import observe_fleet
from poolkeeper.services.queries.fleet import fleet_status


def states(fleet, **filters):
    return {name: row.state for name, row in fleet.status(**filters).items()}


def test_a_pool_is_judged_by_its_nodes_and_not_by_what_it_asks_for(fleet):
    assert set(states(fleet).values()) == {"unknown"}
    fleet.wait(5 * 86400)
    newest = fleet.publish()
    fleet.do_in("dev", "update", "web", image="latest")
    fleet.do_in("prod", "update", "web", image="latest", options={"roll": False})
    assert observe_fleet(fleet.context) == {"PoolsBehind": 1}
    dev, prod = fleet.status().values()
    assert (dev.state, dev.release, dev.days_behind) == ("current", newest, 0)
    assert (prod.state, prod.release, prod.newest_release, prod.days_behind) == ("behind", "v20270001", newest, 5)
    assert (prod.nodes, prod.outdated_nodes, prod.oldest_node_age // 86400, prod.support_ends_at.year) == (
        1,
        1,
        5,
        2026,
    )
    assert (list(states(fleet, env="prod")), list(states(fleet, state="current"))) == (["prod/web"], ["dev/web"])


def test_a_recalled_release_is_named_and_no_other_pool_is_given_it(fleet):
    release = fleet.publish()
    fleet.do_in("dev", "update", "web", image=f"release:{release}")
    fleet.recall(release)
    observe_fleet(fleet.context)
    assert states(fleet, cluster="dev") == {"dev/web": "recalled"}
    with pytest.raises(Invalid, match="recalled"):
        fleet.start_in("prod", "update", "web", image=f"release:{release}")


def test_what_could_not_be_seen_is_never_current(fleet):
    fleet.add_cluster("own")
    fleet.do_in("own", "update", "web", image="ami-e")
    fleet.sites["dev"].kubernetes.api.reachable = False
    observe_fleet(fleet.context)
    assert states(fleet) == {"dev/web": "unknown", "own/web": "unknown", "prod/web": "current"}
    fleet.wait(3000)
    assert (fleet.status()["prod/web"].state, fleet.status()["prod/web"].health) == ("unknown", "UNKNOWN")


def test_a_pass_looks_only_at_the_pools_that_have_changed_or_are_due(fleet):
    def seen_now():
        observe_fleet(fleet.context)
        return [name for name, row in fleet.status().items() if row.observed_at == fleet.clock.timestamp()]

    fleet.wait(1)
    assert seen_now() == ["dev/web", "prod/web"]
    fleet.do_in("dev", "update", "web", labels={"a": "1"})
    assert seen_now() == ["dev/web"]
    fleet.wait(900)
    assert seen_now() == ["dev/web", "prod/web"]


def test_each_page_takes_three_reads_of_the_table_and_none_of_a_cluster(fleet):
    for name in ("a", "a-b", "b"):
        fleet.add_cluster(name, pools=("x", "y"), env="prod")
    observe_fleet(fleet.context)
    fleet.context.aws = fleet.context.kube = None
    rows, token = [], None
    while token or not rows:
        with patch.object(fleet.store.table, "query", wraps=fleet.store.table.query) as query:
            page = fleet_status(fleet.context, None, {"env": "prod"}, "current", Paging.read("3", token))
        rows, token = rows + page.node_pools, page.next_token
        assert query.call_count == 3
    assert [row.cluster for row in rows] == ["a", "a", "a-b", "a-b", "b", "b", "prod"]
