"""The client and the plug-in are imported into other people's programs, so they load little."""

import subprocess
import sys

import pytest

HEAVY = {
    *("ai_edge_litert", "keras", "matplotlib", "numpy", "PIL", "pyarrow", "redis", "scipy"),
    *("sklearn", "tensorflow", "evenhand.monitoring", "evenhand.service", "evenhand.training"),
}


def loaded_by(statement):
    code = f"{statement}\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_the_package_alone_loads_no_library():
    added = loaded_by("import evenhand") - loaded_by("pass")
    assert {name.partition(".")[0] for name in added} - sys.stdlib_module_names == {"evenhand"}


def test_the_client_loads_nothing_heavy():
    assert not loaded_by("from evenhand import AsyncClient, Client") & (HEAVY | {"bentoml"})


@pytest.mark.parametrize(
    ("statement", "host"),
    [
        ("import evenhand.plugin", "import bentoml.monitoring"),
        # The plug-in imports this at its first record, inside a running service.
        ("import evenhand.service.bentoml_internals", "from bentoml import Service"),
    ],
)
def test_the_plugin_adds_nothing_heavy_to_what_bentoml_loads(statement, host):
    assert (loaded_by(statement) - loaded_by(host)) & HEAVY <= {"evenhand.service"}
