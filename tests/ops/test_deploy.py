"""deploy/, as far as it can be checked with no container engine. conda-forge has the programs:
docker-compose, kubernetes-client, kubernetes-server and etcd."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path
from shutil import which

import pytest
import yaml
from bentoml._internal.container.generate import BENTO_PATH, BENTO_UID_GID

from evenhand.core.settings import Settings
from evenhand.service.bento.welcome import SAMPLE
from harness.paths import ROOT
from harness.programs import installed
from harness.prometheus import DEPLOYMENT, alertmanager, prometheus
from harness.redis_server import RedisServer
from harness.servers import BIN, environment, free_port, running, wait_for

DEPLOY = ROOT / "deploy"
SECRETS = {"EVENHAND_TOKEN": "write", "EVENHAND_READ_TOKEN": "read", "GRAFANA_PASSWORD": "admin"}
SETTINGS = {f"EVENHAND_{name.upper()}" for name in Settings.model_fields}
LAYOUTS = ("single", "replicas")


def run(program, *arguments, **options):
    return subprocess.run(
        [installed(program), *map(str, arguments)], capture_output=True, text=True, **options
    )


def compose(secrets):
    no_engine = {"PATH": os.environ["PATH"], "DOCKER_HOST": f"unix://{os.devnull}"}
    options = f"--env-file={os.devnull}", f"--file={DEPLOY / 'compose.yaml'}"
    variables = no_engine | {"EVENHAND_IMAGE": "faces:1"} | secrets
    return run("docker-compose", *options, "config", "--format=json", env=variables)


def manifests(layout):
    built = run("kubectl", "kustomize", DEPLOY / "kubernetes" / layout, check=True)
    return list(yaml.safe_load_all(built.stdout))


def test_compose_mounts_what_exists_and_publishes_on_loopback_only():
    services = json.loads(compose(SECRETS).stdout)["services"]
    mounts = [mount for service in services.values() for mount in service["volumes"]]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4

    server = services["evenhand"]
    assert {name for name in server["environment"] if name.startswith("EVENHAND")} <= SETTINGS
    assert Path(server["environment"]["EVENHAND_STATE"]).is_relative_to(
        server["volumes"][0]["target"]
    )
    flags = dict(flag.split("=") for flag in services["prometheus"]["command"])
    mounted = {mount["target"]: mount["source"] for mount in services["prometheus"]["volumes"]}
    assert mounted[flags["--web.user-assets"]] == str(ROOT / "docs")
    assert mounted[flags["--config.file"]] == str(DEPLOY / "prometheus.yml")
    (job,) = yaml.safe_load((DEPLOY / "prometheus.yml").read_text())["scrape_configs"]
    assert (
        job["authorization"]["credentials_file"] == services["prometheus"]["secrets"][0]["target"]
    )


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(missing):
    refused = compose({name: value for name, value in SECRETS.items() if name != missing})
    assert refused.returncode != 0
    assert missing in refused.stderr


@pytest.mark.parametrize("layout", LAYOUTS)
def test_kubernetes_pods_fit_the_image_and_its_settings(layout):
    documents = manifests(layout)
    templates = [each["spec"]["template"] for each in documents if "template" in each["spec"]]
    for service in (each for each in documents if each["kind"] == "Service"):
        selector = service["spec"]["selector"].items()
        assert sum(selector <= each["metadata"]["labels"].items() for each in templates) == 1
    ours = [
        each["spec"] for each in templates if "evenhand" in each["spec"]["containers"][0]["image"]
    ]
    assert len(ours) == {"single": 1, "replicas": 2}[layout]
    for pod in ours:
        (container,) = pod["containers"]
        names = [variable["name"] for variable in container["env"]]
        assert {"EVENHAND_TOKEN", "EVENHAND_READ_TOKEN"} <= set(names)
        assert {name for name in names if name.startswith("EVENHAND")} <= SETTINGS
        assert ("EVENHAND_REDIS_URL" in names) == (layout == "replicas")
        for place, variable in enumerate(container["env"]):
            # Kubernetes fills in only the variables that come earlier in the list.
            assert set(re.findall(r"\$\((\w+)\)", variable.get("value", ""))) <= set(names[:place])
        assert pod["securityContext"]["runAsUser"] == BENTO_UID_GID
        assert container.get("workingDir", BENTO_PATH).startswith(BENTO_PATH)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_pod_monitor_scrapes_each_pod_with_its_read_token(layout):
    monitor = yaml.safe_load((DEPLOY / "kubernetes" / "pod-monitor.yaml").read_text())
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    selector = monitor["spec"]["selector"]["matchLabels"].items()
    owners = [each for each in manifests(layout) if "template" in each["spec"]]
    scraped = [o for o in owners if selector <= o["spec"]["template"]["metadata"]["labels"].items()]
    assert len(scraped) == {"single": 1, "replicas": 2}[layout]
    for owner in scraped:
        (container,) = owner["spec"]["template"]["spec"]["containers"]
        token = next(each for each in container["env"] if each["name"] == "EVENHAND_READ_TOKEN")
        assert owner["metadata"]["namespace"] == monitor["metadata"]["namespace"]
        assert token["valueFrom"]["secretKeyRef"] == endpoint["authorization"]["credentials"]
        assert endpoint["port"] in [port["name"] for port in container["ports"]]


def test_the_pods_commands_work_in_a_built_bento_and_an_outage_of_redis_pages(tmp_path):
    """As plain processes on loopback, through the image's own entry point."""
    pods = {
        each["metadata"]["name"]: each["spec"]["template"]["spec"]["containers"][0]
        for each in manifests("replicas")
        if "template" in each["spec"]
    }
    run(BIN / "evenhand", "build", "faces", env=environment(tmp_path), check=True)
    (entry_point,) = tmp_path.glob("bentoml/bentos/faces/*/env/docker/entrypoint.sh")
    bento = entry_point.parents[2]

    def start(pod, folder):
        env = {v["name"]: v.get("value") or v["name"].lower() for v in pod["env"]} | {
            "EVENHAND_STATE": folder,
            "EVENHAND_REDIS_URL": redis.url,
            "EVENHAND_WORKERS": 1,
            "BENTO_PATH": bento,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        }
        command = [*(pod.get("command") or ["bash", entry_point, *pod["args"]]), "--host=127.0.0.1"]
        cwd = bento / Path(pod.get("workingDir", BENTO_PATH)).relative_to(BENTO_PATH)
        return stack.enter_context(running(command, folder, env=env, cwd=cwd))

    with RedisServer(tmp_path / "redis") as redis, ExitStack() as stack:
        monitor = start(pods["evenhand-monitor"], tmp_path / "monitor")
        one, other = (start(pods["evenhand"], tmp_path / name) for name in "ab")
        urls = [monitor.url, one.url, other.url]
        router = stack.enter_context(alertmanager(tmp_path, speed=20))
        scraper = stack.enter_context(
            prometheus(tmp_path, urls, token="evenhand_read_token", notify=router, speed=20)
        )
        for server, other_server in [(one, other), (other, one)] * 3:
            answer = server.http.post("/predict", content=SAMPLE.read_bytes()).json()
            other_server.http.post("/feedback", json={"id": answer["id"], "label": "sad"})
        wait_for(lambda: scraper.query("sum(evenhand_group_labels_total) >= 6 and sum(up) == 3"))
        for counter in ("predictions", "labels", "group_predictions"):
            assert scraper.query(f"sum(evenhand_{counter}_total) == 6")
        wait_for(lambda: not scraper.query('ALERTS{alertname=~"Evenhand.*"}'))

        redis.kill()
        wait_for(lambda: router.sent("page"))
        redis.start()
        wait_for(lambda: router.sent("page", "resolved"))
    (page,) = router.sent("page")
    assert page["groupLabels"].items() >= DEPLOYMENT.items()
    assert page["groupLabels"]["alertname"] == "EvenhandMonitorStalled"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Talks to a real API server. It has no nodes, so it validates and runs nothing."""
    if not all(map(which, ("etcd", "kube-apiserver", "kubectl", "openssl"))):
        pytest.skip("etcd, kube-apiserver, kubectl or openssl is not installed")
    folder = tmp_path_factory.mktemp("kubernetes")
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port = free_port()
    run("openssl", "genrsa", "-out", folder / "key.pem", "2048", check=True)
    (folder / "tokens.csv").write_text("test,test,1,system:masters\n")
    etcd = (
        f"etcd --listen-client-urls={store} --advertise-client-urls={store}"
        f" --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}"
        f" --initial-cluster=default={peer}"
    )
    api = (
        f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port}"
        " --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=."
        " --token-auth-file=tokens.csv --service-account-issuer=test"
        " --service-account-key-file=key.pem --service-account-signing-key-file=key.pem"
    )

    def call(*arguments):
        return run(
            "kubectl",
            f"--kubeconfig={os.devnull}",
            f"--cache-dir={folder}",
            f"--server=https://127.0.0.1:{port}",
            f"--certificate-authority={folder}/apiserver.crt",
            "--token=test",
            *arguments,
        )

    with ExitStack() as stack:
        log = stack.enter_context((folder / "servers.log").open("wb"))
        for command in (etcd, api):
            process = stack.enter_context(subprocess.Popen(command.split(), cwd=folder, stderr=log))
            stack.callback(process.kill)
        wait_for(lambda: call("create", "namespace", "evenhand").returncode == 0, 120)
        call(
            "label", "namespace", "evenhand", "pod-security.kubernetes.io/warn=restricted"
        ).check_returncode()
        yield call


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_api_server_accepts_the_manifests_as_restricted_pods(kubectl, layout):
    checks = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
    applied = kubectl("apply", *checks, "--kustomize", DEPLOY / "kubernetes" / layout)
    assert applied.returncode == 0, applied.stderr
    assert applied.stdout.count("created") == len(manifests(layout))
