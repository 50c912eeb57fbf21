"""What keeps a prune from deleting a namespace."""

from types import SimpleNamespace

from poolkeeper.kube.contents import why_not_empty


def namespace_holding(version, kind, **metadata):
    """The group prefers v1, as the Gateway API's and the Prometheus operator's do while some kinds are only alpha."""
    versions = [{"groupVersion": f"example.com/{name}"} for name in ("v1", "v1alpha1")]
    root = f"/apis/example.com/{version}"
    bodies = {
        "/apis": {"groups": [{"name": "example.com", "preferredVersion": versions[0], "versions": versions}]},
        root: {"resources": [{"name": "things", "kind": kind, "namespaced": True, "verbs": ["list", "delete"]}]},
    }
    held = {f"{root}/namespaces/shop/things": [{"metadata": {"name": "theirs", "namespace": "shop", **metadata}}]}
    api = SimpleNamespace(
        call=lambda _, path, **__: SimpleNamespace(body=bodies.get(path, {})), items=lambda path, _: held.get(path, [])
    )
    return why_not_empty(api, {"kind": "Namespace", "metadata": {"name": "shop"}}, lambda _: False, 0)


def test_a_namespace_stays_for_an_object_that_only_a_version_other_than_the_preferred_serves():
    assert namespace_holding("v1", "Route")
    assert namespace_holding("v1alpha1", "Route")


def test_a_namespace_stays_for_an_object_whose_owner_is_outside_it():
    owner = {"apiVersion": "other.example.com/v1", "kind": "ClusterPolicy", "name": "theirs", "uid": "1"}
    assert namespace_holding("v1", "Database", ownerReferences=[owner])
    assert not namespace_holding(
        "v1", "Database", ownerReferences=[owner | {"apiVersion": "example.com/v1", "kind": "Database"}]
    )
