"""Work is admitted by its decoded size, within one budget for the server."""

import base64
import io
import json
import os
import signal
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psutil
import pytest
from PIL import Image

from evenhand.core.schemas.predictions import MAX_BATCH_ITEMS
from evenhand.service.http.limits import MEBIBYTE
from evenhand.service.http.memory_limit import memory_limit
from harness.callers import decoding_processes, plain_webp, post_head, resident_bytes
from harness.samples import saved
from harness.servers import serve, wait_for

LARGE = plain_webp(4400)
"""It claims 295 MiB, so the strict server has room for one."""
MODERATE = plain_webp(1700)
"""It claims 44 MiB."""
DURATIONS = "evenhand_http_request_duration_seconds_count"


def post(server, body, path="/predict"):
    return httpx.post(server.url + path, content=body, timeout=120)


@contextmanager
def held_up(server):
    """A large picture holds the budget, in a decoding process that is stopped. Gives its caller."""

    def busy():
        processes = decoding_processes(server.process.pid)
        return [each for each in processes if resident_bytes([each]) > 120 * MEBIBYTE]

    with server.connect() as caller:
        caller.sendall(post_head(len(LARGE)) + LARGE)
        deadline = time.monotonic() + 60
        while not (found := busy()):
            assert time.monotonic() < deadline
        found[0].suspend()
        yield caller, found[0]


def test_large_pictures_take_turns_across_workers(strict):
    paths, peak = ["/predict"] * 4, 0
    with ThreadPoolExecutor(len(paths)) as pool:
        answers = [pool.submit(post, strict, LARGE, path) for path in paths]
        while not all(answer.done() for answer in answers):
            sizes = [resident_bytes([each]) for each in decoding_processes(strict.process.pid)]
            peak = max(peak, sum(size > 150 * MEBIBYTE for size in sizes))
            time.sleep(0.01)
    assert [answer.result().status_code for answer in answers] == [200] * len(paths)
    assert peak == 1
    for process in decoding_processes(strict.process.pid):
        assert resident_bytes([process]) < 120 * MEBIBYTE


@pytest.mark.parametrize("path", ["/predict", "/predict/faces"])
def test_a_picture_that_could_never_fit_is_refused_from_its_header(strict, path):
    response = post(strict, plain_webp(8900), path)
    assert response.status_code == 413
    assert "EVENHAND_DECODE_BYTES" in response.json()["error"]["message"]


def test_a_batch_has_a_limit_of_its_own(strict, face):
    items = [base64.b64encode(file).decode() for file in (*[MODERATE] * 3, face)]
    reply = strict.http.post(
        "/predict/batch", json={"items": items}, headers={"X-Groups": "t=full"}
    )
    answers = reply.json()["predictions"]
    wait_for(lambda: strict.total("evenhand_group_predictions_total", group="full") == 3)
    unusable = strict.total("evenhand_group_unusable_inputs_total", group="full")
    assert unusable == sum(answer.get("usable") is False for answer in answers)
    assert ["error" in answer for answer in answers] == [False, False, True, False]
    assert "EVENHAND_BATCH_DECODE_BYTES" in answers[2]["error"]["message"]


def test_cheap_requests_pass_a_costly_one_and_work_is_dropped_when_its_caller_goes(strict, face):
    photo = Image.open(io.BytesIO(face)).convert("RGB").resize((900, 900))
    with held_up(strict) as (caller, process), strict.connect() as waiting:
        waiting.sendall(post_head(len(LARGE)) + LARGE)
        for file in (face, saved(photo), saved(photo, "TIFF"), saved(photo, "WEBP")):
            assert post(strict, file).is_success
        assert process.status() == psutil.STATUS_STOPPED
        before = strict.total(DURATIONS, status="499")
        waiting.close()
        wait_for(lambda: strict.total(DURATIONS, status="499") == before + 1, 10)
        caller.close()
        wait_for(lambda: not process.is_running(), 10)
    assert post(strict, MODERATE).is_success


def test_a_batch_is_not_scored_further_once_its_caller_has_gone(strict, face):
    items = [base64.b64encode(face).decode()] * MAX_BATCH_ITEMS
    body = json.dumps({"items": items}).encode()
    with strict.connect() as caller:
        caller.sendall(post_head(len(body), "/predict/batch") + body)
    wait_for(lambda: strict.total(DURATIONS, route="/predict/batch", status="499"), 10)


def test_the_smallest_waiting_job_goes_first(strict):
    def finished(body):
        assert post(strict, body).is_success
        return time.monotonic()

    with ThreadPoolExecutor() as pool, held_up(strict):
        large = pool.submit(finished, LARGE)
        time.sleep(0.3)
        moderate = pool.submit(finished, MODERATE)
        time.sleep(0.5)
    assert moderate.result() < large.result()


def test_a_decoder_that_dies_costs_one_request(strict):
    with held_up(strict) as (caller, process):
        os.kill(process.pid, signal.SIGKILL)
        assert caller.recv(100).startswith(b"HTTP/1.1 503")
    assert post(strict, MODERATE).is_success


def tiff_with_one_huge_tile(side):
    """A picture of 16 by 16 pixels, in a tile that its decoder must unpack whole."""
    tile = zlib.compress(bytes(side * side * 4), 1)
    tags = {256: 16, 257: 16, 258: 8, 259: 8, 262: 2, 277: 4, 322: side, 323: side}
    tags |= {324: 8 + 2 + 12 * 11 + 4, 325: len(tile), 338: 2}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + tile


def test_a_header_that_understates_its_cost_is_held_to_the_budget(strict):
    assert post(strict, tiff_with_one_huge_tile(6400)).is_success
    response = post(strict, tiff_with_one_huge_tile(12_800))
    assert "EVENHAND_DECODE_BYTES" in response.json()["error"]["message"]


def test_waiting_and_decoding_have_deadlines(tmp_path):
    env = {"EVENHAND_QUEUE_SECONDS": 0.5, "EVENHAND_HANG_SECONDS": 4}
    with serve(tmp_path, workers=1, env=env) as server, held_up(server) as (caller, process):
        assert post(server, LARGE).json()["error"]["code"] == "overloaded"
        assert caller.recv(100).startswith(b"HTTP/1.1 413")
        wait_for(lambda: not process.is_running(), 10)
        assert post(server, MODERATE).is_success


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": 1000}),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 1000}),
        ("5:cpu:/x\n4:memory:/docker/1", {"memory/memory.limit_in_bytes": 1000}),
    ],
)
def test_the_memory_limit_is_that_of_the_control_group(tmp_path, own, files):
    assert memory_limit(tmp_path) == psutil.virtual_memory().total
    contents = {"proc/self/cgroup": own} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert memory_limit(tmp_path) == 1000
