import asyncio
import pickle
import socket

import pytest

from evenhand import AsyncClient, Client, ClientError, Item
from evenhand.client import clients, exchange
from tests.client.stub import stub

KEYED, UNKEYED = [{"id": "a", "predicted": "x"}], [{"predicted": "x"}]


@pytest.fixture(params=["blocking", "asynchronous"])
def call(request, monkeypatch):
    monkeypatch.setattr(exchange, "FIRST_BACKOFF", 0.001)

    def blocking(url, method, *arguments, timeout=30, **named):
        with Client(url, retries=2, timeout=timeout, verify=False) as client:
            return getattr(client, method)(*arguments, **named)

    async def asynchronous(url, method, *arguments, timeout=30, **named):
        async with AsyncClient(url, retries=2, timeout=timeout, verify=False) as client:
            return await getattr(client, method)(*arguments, **named)

    if request.param == "blocking":
        return blocking
    return lambda *arguments, **named: asyncio.run(asynchronous(*arguments, **named))


@pytest.mark.parametrize("status", [408, 429, 503])
def test_what_was_turned_away_is_sent_again(call, status):
    with stub(status, status) as server:
        assert call(server.url, "events", UNKEYED).accepted == 1
    assert server.bodies == [b'[{"predicted":"x"}]'] * 3


@pytest.mark.parametrize("fault", ["hang up", 502, 504])
@pytest.mark.parametrize(
    ("method", "arguments", "named", "times"),
    [
        ("predict", [b"x"], {}, 1),
        ("predict", [b"x"], {"input_id": ""}, 1),
        ("predict", [b"x"], {"input_id": 0}, 3),
        ("predict_batch", [[Item(b"x", input_id="a"), b"y"]], {}, 1),
        ("predict_batch", [[Item(b"x", input_id="a")]], {}, 3),
        ("predict_faces", [b"x"], {"input_id": "a"}, 1),
        ("events", [KEYED + UNKEYED], {}, 1),
        ("events", [KEYED], {}, 3),
        ("feedback", ["a", "x"], {}, 3),
        ("status", [], {}, 3),
        ("adopt_reference", [], {}, 1),
        ("revert_reference", [], {}, 1),
    ],
)
def test_after_a_lost_answer_only_what_counts_once_is_sent_again(
    call, fault, method, arguments, named, times
):
    with stub(*[fault] * 5) as server, pytest.raises(ClientError):
        call(server.url, method, *arguments, **named)
    assert len(server.bodies) == times


@pytest.mark.parametrize("step", [400, 401, 500, 307, (503, {"Retry-After": "3600"})])
def test_other_refusals_are_raised_at_once(call, step):
    with stub(step) as server, pytest.raises(ClientError) as refusal:
        call(server.url, "events", KEYED)
    assert (len(server.bodies), refusal.value.code) == (1, "scripted")


def test_retry_after_is_obeyed(monkeypatch):
    monkeypatch.setattr(clients.time, "sleep", (pauses := []).append)
    with stub((503, {"Retry-After": "2"})) as server, Client(server.url) as client:
        client.events(UNKEYED)
    assert len(pauses) == 1
    assert 2 <= pauses[0] <= 2.25


def test_a_stalled_server_times_out(call):
    with stub("stall") as server, pytest.raises(ClientError) as failure:
        call(server.url, "predict", b"x", timeout=0.2)
    assert (failure.value.code, failure.value.status) == ("no_answer", None)


def test_an_unreachable_server_is_named_without_its_password(call):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ClientError, match=f"cannot reach http://{address}/predict") as failure:
            call(f"http://user:secret@{address}", "predict", b"x")
    assert pickle.loads(pickle.dumps(failure.value)).code == "unreachable"


def test_another_kind_of_server_is_not_mistaken_for_evenhand(call):
    with stub(then=["hello"]) as server, pytest.raises(ClientError, match="not as Evenhand does"):
        call(server.url, "status")


@pytest.mark.parametrize("url", ["localhost:3000", "ftp://127.0.0.1", "http://", "http://a:b"])
def test_a_malformed_address_is_refused(url):
    with pytest.raises(ClientError, match="must look like"):
        Client(url)


def test_any_other_json_is_not_taken_for_accepted_feedback():
    with (
        stub(then={"status": "ok"}) as proxy,
        Client(proxy.url) as client,
        pytest.raises(ClientError) as refusal,
    ):
        client.feedback("id", "happy")
    assert refusal.value.code == "bad_answer"
