"""Each limit, from both sides, in a worker that the kernel caps in memory and processor time."""

import base64
import io
import struct
import zlib

import psutil
import pytest
from PIL import Image

from evenhand.core.schemas.predictions import MAX_BATCH_ITEMS
from evenhand.core.settings import Settings
from evenhand.service.bento.welcome import SAMPLE
from evenhand.service.http import limits
from evenhand.service.inputs import pictures
from harness.servers import serve

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="only Linux caps another process")

DEFAULTS = Settings.model_construct()
FACE = SAMPLE.read_bytes()
SPARE_BYTES = 1024 * limits.MEBIBYTE
SPARE_SECONDS = 20


def png_that_claims(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + FACE[24:29]
    return FACE[:12] + header + struct.pack(">I", zlib.crc32(header)) + FACE[33:]


def phone_photo(format):
    Image.open(SAMPLE).convert("RGB").resize((8160, 6144), 0).save(file := io.BytesIO(), format)
    return file.getvalue()


def filled(start, piece, end, size):
    return start + piece * ((size - len(start) - len(end)) // len(piece)) + end


def upload(start, piece, end=b""):
    return lambda: filled(start, piece, end, DEFAULTS.upload_bytes)


def table(start, piece, end=b""):
    return lambda: filled(start, piece, end, DEFAULTS.table_bytes)


def batch(items):
    return b'{"items":[%s]}' % b",".join([b'"%s"' % base64.b64encode(FACE)] * items)


PART = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nx\r\n'
CASES = {
    "a 50-megapixel JPEG": ("/predict/faces", lambda: phone_photo("JPEG"), {200}),
    "a full batch": ("/predict/batch", lambda: batch(MAX_BATCH_ITEMS), {200}),
    "one item more": ("/predict/batch", lambda: batch(MAX_BATCH_ITEMS + 1), {413}),
    "too many pixels": ("/predict", lambda: png_that_claims(9000, 9000), {413}),
    "too long a side": ("/predict", lambda: png_that_claims(pictures.MAX_SIDE + 1, 1), {413}),
    "too large a picture": ("/predict", upload(FACE, b"\0"), {413}),
    "the most base64": ("/predict", upload(b'{"data":"', b"AAAA", b'"}'), {413}),
    "nothing but depth": ("/predict", upload(b'{"data":', b"["), {413}),
    "nothing but groups": ("/predict", upload(b'{"groups":{', b'"a":"b",'), {413}),
    "nothing but parts": ("/predict/batch", upload(b"", PART), {413}),
    "feedback of depth": ("/feedback", table(b"", b"["), {400, 413}),
    "feedback of empty items": ("/feedback", table(b"[", b"{},", b"{}]"), {400, 413}),
    "feedback of short rows": ("/feedback", table(b"id,label\n", b"a,b\n"), {400, 413}),
    "feedback of columns": ("/feedback", table(b"id,label", b",", b"\n"), {200, 400, 413}),
    "events of empty items": ("/events", table(b"[", b"{},", b"{}]"), {200, 413}),
    "events of short rows": ("/events", table(b"predicted\n", b"x\n"), {400, 413}),
}


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("capped"), workers=1) as server:
        server.http.post("/feedback", content="id,label\na,happy\n")  # loads the table reader
        yield server


@pytest.mark.parametrize("case", CASES)
def test_the_worker_answers_within_its_caps(lone, case):
    path, body, statuses = CASES[case]
    (worker,) = lone.workers()
    seconds = int(sum(worker.cpu_times()[:2])) + SPARE_SECONDS
    worker.rlimit(psutil.RLIMIT_CPU, (seconds, psutil.RLIM_INFINITY))
    size = worker.memory_info().data + SPARE_BYTES
    worker.rlimit(psutil.RLIMIT_DATA, (size, psutil.RLIM_INFINITY))

    form = {"Content-Type": "multipart/form-data; boundary=b"}
    response = lone.http.post(path, content=body(), headers=form)

    assert response.status_code in statuses, response.text[:300]
    assert lone.http.post("/predict", content=FACE).is_success
    assert lone.workers() == [worker]
