"""Real processes, killed or starved of disk. benchmarks/crashes.py runs the long versions."""

import shutil
import subprocess
from pathlib import Path

import pytest

from evenhand.service.bento.welcome import SAMPLE
from harness import crashes
from harness.servers import BIN, running, wait_for


@pytest.mark.parametrize(("trial", "times"), [(crashes.kills, 4), (crashes.replicas, 1)])
def test_kills_under_load_lose_nothing_and_count_nothing_twice(tmp_path, trial, times):
    result = trial(tmp_path, times, pause=0.3)
    assert result["labels acknowledged"] == result["answered"] > 50
    assert {name: result[name] for name in crashes.FAILURES if result[name]} == {}


def test_on_a_full_disk_predictions_go_on_and_recording_resumes(tmp_path):
    (state := tmp_path / "state").mkdir()
    mount = 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"'
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, state]
    if not shutil.which("unshare") or subprocess.run([*small_disk, "true"]).returncode:
        pytest.skip("a small disk needs Linux's user namespaces")
    command = [*small_disk, BIN / "evenhand", "serve", "--workers", 1]
    with running(command, tmp_path, env={"EVENHAND_TOKEN": "secret"}) as server:
        answers = []

        def predict():
            answers.append(server.http.post("/predict", content=SAMPLE.read_bytes()).json())
            return answers[-1]["recorded"]

        def label(count):
            items = [{"id": answer["id"], "label": "sad"} for answer in answers[:count]]
            return server.http.post("/feedback", json=items * 100)

        wait_for(lambda: predict() and server.total("evenhand_predictions_total"))
        filler = Path(f"/proc/{server.process.pid}/root{state}/filler")
        with filler.open("wb", buffering=0) as file:

            def refused():
                with pytest.raises(OSError, match="No space"):
                    while True:
                        file.write(bytes(4096))
                return not all(predict() for _ in range(50))

            wait_for(refused)
            assert "label" in answers[-1]
            assert server.total("evenhand_unrecorded_predictions_total") > 0
            wait_for(lambda: refused() and label(5).status_code == 503)
            wait_for(lambda: refused() and "cannot use the ledger" in server.log.read_text())
        filler.unlink()

        wait_for(predict)
        recorded = sum(answer["recorded"] for answer in answers)
        assert wait_for(lambda: label(None).json().get("accepted")) == 100 * recorded
        wait_for(lambda: server.total("evenhand_labels_total") == recorded)
        assert server.total("evenhand_predictions_total") == recorded
    assert "Traceback" not in server.log.read_text()
