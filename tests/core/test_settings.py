import pytest

from evenhand.core.errors import BadInput
from evenhand.core.settings import load_settings

KUBERNETES = {
    "SERVICE_HOST": "10.0.0.11",
    "SERVICE_PORT": "3000",
    "SERVICE_PORT_HTTP": "3000",
    "PORT": "tcp://10.0.0.11:3000",
    "PORT_3000_TCP": "tcp://10.0.0.11:3000",
    "PORT_3000_TCP_PROTO": "tcp",
    "PORT_3000_TCP_PORT": "3000",
    "PORT_3000_TCP_ADDR": "10.0.0.11",
}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("EVENHAND_TOKN", "did you mean EVENHAND_TOKEN"),
        ("evenhand_protect", "EVENHAND_PROTECT_PREDICT"),
        ("EVENHAND_ALERTS_GROUP_GAP", "EVENHAND_ALERTS__GROUP_GAP"),
        ("EVENHAND_ALERTS__GROUP_GAPS", "EVENHAND_ALERTS__GROUP_GAP"),
        ("EVENHAND_PORT", "is not a setting"),
        ("EVENHAND_WORKERS_FILE", "is not a setting"),
    ],
)
def test_an_unknown_variable_is_named(name, message, monkeypatch):
    monkeypatch.setenv(name, "1")
    with pytest.raises(BadInput, match=message):
        load_settings()


@pytest.mark.parametrize("service", ["EVENHAND", "EVENHAND_REDIS", "EVENHAND_FACES_V2"])
def test_what_kubernetes_sets_is_ignored(service, monkeypatch):
    before = load_settings()
    for name, value in KUBERNETES.items():
        monkeypatch.setenv(f"{service}_{name}", value)
    assert load_settings() == before


def test_a_secret_comes_from_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_REDIS_URL_FILE", str(file := tmp_path / "url"))
    faults = {None: "cannot be read", b"\n": "is empty", b"\xff": "not text", b"a\nb": "lines"}
    for content, message in faults.items():
        if content:
            file.write_bytes(content)
        with pytest.raises(BadInput, match=message):
            load_settings()
    file.write_text("redis://127.0.0.1\r\n")
    assert load_settings().redis_url.get_secret_value() == "redis://127.0.0.1"
    monkeypatch.setenv("EVENHAND_REDIS_URL", "redis://127.0.0.2")
    with pytest.raises(BadInput, match="not both"):
        load_settings()
