import io

import numpy as np
import pytest
from PIL import Image

from evenhand.service.bento.welcome import SAMPLE
from harness.servers import serve


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """One server with two workers. Tests share it, so each counts under its own group."""
    with serve(tmp_path_factory.mktemp("server")) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="package")
def strict(tmp_path_factory):
    """A server with small limits, short timeouts, a root path and every log, as JSON."""
    settings = {
        "upload_bytes": "8MiB",
        "table_bytes": "1MiB",
        "decode_bytes": "320MiB",
        "batch_decode_bytes": "100MiB",
        "header_seconds": 1,
        "stall_seconds": 2.5,
        "root_path": "/models/faces/",
        "json_logs": True,
        "access_log": True,
        "token": "new-secret",
        "previous_token": "old-secret",
    }
    env = {f"EVENHAND_{name.upper()}": value for name, value in settings.items()}
    with serve(tmp_path_factory.mktemp("strict"), env=env) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="session")
def face():
    return SAMPLE.read_bytes()


@pytest.fixture(scope="session")
def pictures():
    """Forty different small JPEGs."""
    random = np.random.default_rng(0)
    drawn = np.asarray(Image.open(SAMPLE), float)
    files = []
    for _ in range(40):
        pixels = drawn * random.uniform(0.5, 1) + random.normal(0, 25, drawn.shape)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG")
        files.append(file.getvalue())
    return files
