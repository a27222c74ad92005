"""Each page's examples, in order and as written, on made-up files and against a real server.

Left out are those that need a container engine, a cluster or a public data set, and those that
run until they are stopped. Other tests start the same programs.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from evenhand.service.bento.welcome import SAMPLE
from evenhand.service.model import store
from harness.datasets import class_files, write
from harness.servers import BIN, environment, running, serve, wait_for
from tests.docs.pages import PAGES, blocks

LEFT_OUT = re.compile(
    r"\b(docker|kubectl|containerize|prometheus|promtool|make|pip|benchmarks)\b"
    r"|evenhand (serve|demo)|fer2013|ferplus|cremad|goemotions|asl\.zip"
    r"|uploads/feedback\.csv"  # tests/training/data/test_release.py walks that page
)


def examples(page):
    """Python that imports nothing is a fragment of the reader's own program."""
    return [
        (language, code)
        for language, code in blocks(page, "sh", "python")
        if not LEFT_OUT.search(code) and (language == "sh" or "import " in code)
    ]


def log(seed):
    random = np.random.default_rng(seed)
    cats = random.random(1000)
    rows = [f"{'cat' if random.random() < p else 'dog'},{p:.3f},{1 - p:.3f}" for p in cats]
    return "\n".join(["label,score_cat,score_dog", *rows])


def incomes(seed):
    random = np.random.default_rng(seed)
    rows = [
        f"{random.choice(['F', 'M'])},A,{p:.3f},{'high' if random.random() < p else 'low'}"
        for p in random.beta(1, 6, 1000)
    ]
    return "\n".join(["sex,race,probability,income", *rows])


def send_healthy_traffic(server):
    reference = store.find("faces").reference()
    names = [f"score_{name}" for name in reference.classes]
    rows = [dict(zip(names, row, strict=True)) for row in reference.scores.tolist()]
    for row, code in zip(rows, reference.predicted, strict=True):
        row["predicted"] = reference.classes[code]
    assert server.http.post("/events", json=rows).json()["accepted"] == len(rows)
    wait_for(lambda: server.total("evenhand_predictions_total") == len(rows))


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_work(page, tmp_path):
    files = class_files([30, 30, 30], prefix="photos/")
    files |= {"face.jpg": SAMPLE.read_bytes(), "today.csv": log(0), "validation.csv": log(1)}
    files |= {"incomes.csv": incomes(0), "incomes_validation.csv": incomes(1)}
    write(tmp_path, files | {".curlrc": "fail-with-body\nsilent\nshow-error\n"})
    env = environment(tmp_path, {"CURL_HOME": tmp_path, "PATH": f"{BIN}:{os.environ['PATH']}"})

    with ExitStack() as stack:
        server = None
        for language, code in examples(page):
            if code.startswith("evenhand monitor"):
                command = [BIN / "evenhand", *shlex.split(code)[1:]]
                server = stack.enter_context(running(command, tmp_path))
                continue
            if not server and re.search(r":3000|evenhand (feedback|reference)", code):
                server = stack.enter_context(serve(tmp_path, workers=1))
                send_healthy_traffic(server)
            if server:
                env["EVENHAND_URL"] = server.url
                code = code.replace("http://127.0.0.1:3000", server.url)
                code = code.replace("~/.local/state/evenhand", env["EVENHAND_STATE"])
            command = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
            done = subprocess.run(
                [*command, code], cwd=tmp_path, env=env, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
