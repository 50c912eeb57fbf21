"""Each release of Ubuntu is known wherever a family is named: in a request, an eksctl file and an adopted group."""

from dataclasses import replace

import pytest

from poolkeeper.domain.adoption.derivation import family_of
from poolkeeper_client.eksctl.machines import _FAMILIES
from tests.support.samples import FakeCatalog, spec


@pytest.mark.parametrize("pro", ["", "-pro"])
@pytest.mark.parametrize(("code", "year"), [("jammy", 22), ("noble", 24), ("resolute", 26)])
def test_a_release_of_ubuntu_is_a_family(code, year, pro):
    family = f"ubuntu{year}04{pro}"
    name = f"ubuntu-eks{pro}/k8s_1.36/images/hvm-ssd-gp3/ubuntu-{code}-{year}.04-amd64-server-20261201"
    assert spec(imageFamily=family).system == "ubuntu"
    assert _FAMILIES[f"ubuntu{pro.strip('-')}{year}04"] == family
    assert family_of(replace(FakeCatalog().image("ami-c"), name=name)) == family
