"""Routing."""

import subprocess
import sys

import pytest

from poolkeeper.runtime.http import CLUSTER, Api

PATH = "/v1/clusters/demo/decommission"


def status_of(path, as_sent=None):
    api = Api()
    api.route("POST", f"{CLUSTER}/decommission", {204: None})(lambda call: None)
    event = {"httpMethod": "POST", "path": path, "requestContext": {"path": f"/api{as_sent or path}"}}
    return api.resolve(event, None)["statusCode"]


@pytest.mark.parametrize(
    "bent", [f"{PATH}/", f"{PATH}//", f"{PATH}%2F", f"{PATH}\n", f"/{PATH}", PATH.replace("demo", "demo%2fx")]
)
def test_a_route_has_only_the_one_spelling_that_a_policy_names(bent):
    assert (status_of(PATH), status_of(bent), status_of(PATH, as_sent=bent)) == (204, 404, 404)


@pytest.mark.parametrize("function", ["api_read", "api_write"])
def test_a_handler_leaves_the_garbage_collector_running(function):
    code = f"import gc, functions.{function}.handler; print(gc.isenabled(), gc.get_freeze_count() > 0)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "True True\n"
