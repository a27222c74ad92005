"""BentoML's private hooks: that each still does what we rely on, and that one module uses them."""

import ast
import inspect
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import bentoml
import pytest

from evenhand.service import bentoml_internals
from evenhand.service.bentoml_internals import AsgiService
from harness.servers import BIN, environment, running, wait_for

ROOT = Path(__file__).parents[2]

PROBE = """
import json

import bentoml

from evenhand.service import bentoml_internals as internals

WORD = getattr(bentoml.use_arguments(), "word", None)


class ProbeService(internals.AsgiService):
    def choose_workers(self):
        return 2

    def client_schema(self):
        return {"name": "our schema", "type": "service", "routes": []}

    def openapi_document(self):
        return {"openapi": "3.1.0", "info": {"title": "our document"}, "paths": {}}

    def requirements(self):
        return ["our-requirement==1"]


@bentoml.service(service_class=ProbeService)
class Probe:
    model = bentoml.models.BentoModel("packed:latest")

    @bentoml.on_startup
    def start(self):
        service = ProbeService.of(self)
        facts = {
            "word": WORD,
            "workers": service.worker_count,
            "model": service.packed_model,
            "version": internals.running_bento_version(),
        }

        async def app(scope, receive, send):
            while (await receive()).get("more_body"):
                pass
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": json.dumps(facts).encode()})

        service.attach(app)
"""

HOST = """
from pathlib import Path

import bentoml

from evenhand.service.bentoml_internals import add_shutdown_hook


@bentoml.service
class Host:
    @bentoml.api
    def hook(self) -> None:
        add_shutdown_hook("_late_hook", Path("hook ran").touch)
"""


def python(folder, code, env=None):
    command, variables = [sys.executable, "-c", code], environment(folder, env)
    return subprocess.check_output(command, env=variables, cwd=folder, text=True).strip()


def store_model(folder, version):
    python(folder, f"import bentoml\nwith bentoml.models.create('packed:{version}'): pass")


@pytest.fixture
def probe(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "probe.py").write_text(PROBE)
    store_model(tmp_path, "first")
    return tmp_path


def test_bentoml_is_pinned_to_the_release_that_these_tests_check():
    assert f"bentoml=={bentoml.__version__}" in metadata.requires("evenhand")


@pytest.mark.parametrize("name", ["to_asgi", "inject_config", "schema"])
def test_an_overridden_method_has_bentomls_parameters(name):
    ours, theirs = (inspect.signature(getattr(c, name)) for c in (AsgiService, bentoml.Service))
    assert list(ours.parameters) == list(theirs.parameters)


def test_a_bento_records_our_documents_and_serves_our_app_with_its_own_model(probe):
    build = "import bentoml; print(bentoml.build('probe:Probe', build_ctx='source').path)"
    bento = Path(python(probe, build).splitlines()[-1])
    assert "our schema" in (bento / "apis/schema.json").read_text()
    assert "our document" in (bento / "apis/openapi.yaml").read_text()
    assert "our-requirement==1" in (bento / "env/python/requirements.txt").read_text()

    store_model(probe, "second")
    with running([BIN / "bentoml", "serve", "probe", "--host", "127.0.0.1"], probe) as server:
        facts = server.http.get("/any/path").json()
        wait_for(lambda: len(server.workers()) == 2)
    assert facts == {"word": None, "workers": 2, "model": "packed:first", "version": bento.name}


def test_a_shutdown_hook_can_be_added_while_the_service_runs(tmp_path):
    (tmp_path / "host.py").write_text(HOST)
    command = [BIN / "bentoml", "serve", "host:Host", "--host", "127.0.0.1"]
    with running(command, tmp_path) as server:
        assert server.http.post("/hook", json={}).is_success
        assert not (tmp_path / "hook ran").exists()
    assert (tmp_path / "hook ran").exists()


def test_a_shutdown_hook_outside_a_service_is_ignored():
    bentoml_internals.add_shutdown_hook("_never", pytest.fail)


def test_tracking_can_be_disabled_after_bentoml_has_read_the_variable(tmp_path):
    code = (
        "from evenhand.service.bentoml_internals import disable_usage_tracking\n"
        "from bentoml._internal.utils.analytics.usage_stats import do_not_track\n"
        "print(do_not_track()); disable_usage_tracking(); print(do_not_track())"
    )
    assert python(tmp_path, code, {"BENTOML_DO_NOT_TRACK": ""}).split() == ["False", "True"]


def test_respawning_can_be_enabled_after_bentoml_has_seen_a_container(tmp_path):
    code = (
        "from evenhand.service.bentoml_internals import enable_worker_respawn\n"
        "from bentoml.serving import create_watcher\n"
        "print(create_watcher('a', []).respawn); enable_worker_respawn()\n"
        "print(create_watcher('a', []).respawn)"
    )
    assert python(tmp_path, code, {"BENTOML_CONTAINERIZED": "true"}).split() == ["False", "True"]


def test_a_signal_repeats_the_quit_command_that_a_busy_supervisor_refused(tmp_path):
    code = """
import os, signal, types
from circus.sighandler import SysHandler
from tornado.ioloop import IOLoop
from evenhand.service.bentoml_internals import persist_in_quitting

def dispatch(job):
    commands.append(job[1])
    if len(commands) == 2:
        loop.stop()

persist_in_quitting(lambda: None)
commands, loop = [], IOLoop.current()
SysHandler(types.SimpleNamespace(loop=loop, dispatch=dispatch))
loop.add_callback(os.kill, os.getpid(), signal.SIGTERM)
loop.call_later(20, loop.stop)
loop.start()
print(sum(b"quit" in command for command in commands))
"""
    assert python(tmp_path, code, {}).split() == ["2"]


def test_the_available_cores_are_some_of_the_machines():
    assert 1 <= bentoml_internals.available_cores() <= os.cpu_count()


def dotted_names(file):
    """Every name that a file imports, and every chain of attributes that it reads."""
    for node in ast.walk(ast.parse(file.read_text())):
        match node:
            case ast.Import(names):
                yield from (each.name for each in names)
            case ast.ImportFrom(module, names):
                yield from (f"{module}.{each.name}" for each in names)
            case ast.Attribute():
                yield ast.unparse(node)


@pytest.mark.parametrize(
    ("private", "owner"),
    [
        (
            r"(_bentoml_\w+|bentoml_cli|bentoml\.(serving|(\w+\.)*_[a-z]\w*)|.*\.bento_service)\b",
            "service/bentoml_internals.py",
        ),
        (r"uvicorn\.(?!(Config|Server|run)\b)", "service/http/uvicorn_internals.py"),
    ],
    ids=["bentoml", "uvicorn"],
)
def test_one_module_uses_a_librarys_private_api(private, owner):
    folders = "evenhand", "service", "monitoring", "training"
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    users = {file for file in files if any(re.match(private, name) for name in dotted_names(file))}
    assert users == {ROOT / owner}
