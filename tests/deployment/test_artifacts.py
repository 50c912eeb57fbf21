"""What `sam build` made, held to Lambda's Python 3.13 on arm64."""

import os
import re
import struct
import subprocess
from importlib.metadata import distributions
from pathlib import Path

import pytest
from samtranslator.yaml_helper import yaml_parse

from tests.support.artifacts import compiled_packages, isolated_python, native_wheels, tags_of

ELF_AARCH64 = 183
UNCHECKED_HASH = 1
# Amazon Linux 2023, under Lambda's runtime.
GLIBC_MINOR = 34


@pytest.fixture(scope="module")
def template(build):
    return yaml_parse((build / "template.yaml").read_text())


@pytest.fixture(scope="module")
def layer(build):
    return build / "CoreLayer/python"


def runs_on_lambda(tag):
    found = re.fullmatch(r"(?:cp313-cp313|cp3\d+-abi3)-manylinux(?:2014|_2_(\d+))_aarch64", tag)
    return found and int(found[1] or 17) <= GLIBC_MINOR


def test_the_layer_has_the_pinned_packages_compiled_for_lambda_and_fits(template, layer):
    settings = template["Globals"]["Function"]
    assert (settings["Runtime"], settings["Architectures"]) == ("python3.13", ["arm64"])
    built = {f"{found.name.lower().replace('_', '-')}=={found.version}" for found in distributions(path=[str(layer)])}
    assert built == set(Path("layers/core/requirements.txt").read_text().split())
    assert {any(map(runs_on_lambda, tags_of(found))) for found in compiled_packages()} == {True}
    headers = [library.read_bytes()[:20] for library in layer.rglob("*.so")]
    assert {struct.unpack("<4s14xH", header) for header in headers} == {(b"\x7fELF", ELF_AARCH64)}
    assert sum(path.stat().st_size for path in layer.rglob("*")) < 50e6


def test_every_handler_and_module_imports_from_the_artifacts_alone(build, template, layer, tmp_path):
    wheels = native_wheels(tmp_path / "wheels")
    functions = {n: r["Properties"] for n, r in template["Resources"].items() if r["Type"].endswith("::Function")}
    assert len(functions) == len(list(Path("functions").glob("*/handler.py")))

    def run(code, *folders):
        command = isolated_python(f"import importlib, pkgutil\n{code}", *folders)
        # The empty environment has no way to AWS.
        environment = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull, "HOME": str(tmp_path)}
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)

    for name, properties in functions.items():
        module, _, handler = (template["Globals"]["Function"] | properties)["Handler"].rpartition(".")
        folders = build / properties["CodeUri"], wheels, layer
        ran = run(f"assert callable(importlib.import_module({module!r}).{handler})", *folders)
        assert ran.returncode == 0, f"{name}: {ran.stderr}"
    # Some modules are imported only when a request needs them.
    walk = "import poolkeeper\nfor m in pkgutil.walk_packages(poolkeeper.__path__, 'poolkeeper.'): __import__(m.name)"
    ran = run(walk, wheels, layer)
    assert ran.returncode == 0, ran.stderr
    assert "No module named 'poolkeeper'" in run(walk).stderr


def test_the_layer_has_bytecode_that_outlasts_a_zip_and_every_service_that_the_code_calls(layer):
    sources = list(layer.rglob("*.py"))
    caches = [source.parent / f"__pycache__/{source.stem}.cpython-313.pyc" for source in sources]
    assert {cache.read_bytes()[4] for cache in caches} == {UNCHECKED_HASH}
    code = "".join(source.read_text() for source in (layer / "poolkeeper/aws").glob("*.py"))
    called = {"dynamodb", *re.findall(r'(?:clients\.get|client_of)\("([a-z0-9-]+)"', code)}
    assert len(called) > 15 and called <= {folder.name for folder in (layer / "botocore/data").iterdir()}
