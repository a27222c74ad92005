"""Has a release write models and a state folder, and stores them with what it answers.

python -m tests.formats.record PATH/TO/bin/evenhand NAME
"""

import argparse
import csv
import io
import json
import os
import signal
import socket
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

from harness.datasets import CLASSES, encoded, pixels, write
from harness.samples import recorded, voice
from harness.servers import wait_for
from tests.formats.workspace import ANSWERS, FILES, RELEASES, Workspace, catch_up

AGE_SECONDS = 2 * 365 * 86_400
DISGUISE = f"""
import socket, time

socket.gethostname = lambda: "example"
real_time = time.time
time.time = lambda: real_time() - {AGE_SECONDS}
"""
"""A `sitecustomize` module. The ledger records host names, and old files show at once what age
does to them."""

TINY_NET = """
import keras

def build(shape, classes):
    inputs = keras.Input(shape)
    x = keras.layers.Rescaling(1 / 64, -2)(inputs)
    x = keras.layers.Conv2D(8, 3, activation="relu")(x)
    x = keras.layers.GlobalAveragePooling2D()(x)
    return keras.Model(inputs, keras.layers.Dense(classes)(x))

def spectrum(shape, classes):
    inputs = keras.Input(shape)
    x = keras.layers.Rescaling(1 / 255, -0.5)(inputs)
    x = keras.layers.GlobalMaxPooling1D()(keras.layers.Reshape((shape[0], -1))(x))
    return keras.Model(inputs, keras.layers.Dense(classes)(x))
"""
COLUMNS = ["--groups", "site", "--subject", "person"]
PICTURES = ["pictures/items.csv", "--merge", "pictures/merge.json", *COLUMNS]
QUICKLY = ["--learning-rate", 0.02, "--augment", 0, "--epochs", 16]
CLIPS = ["clips/items.csv", *COLUMNS]
SPLITS = ("train", "train", "validation", "test")
SITES = ("north", "south")
PICTURE_COUNT = 360
KEPT = ("bentoml/models", "fitted", "pictures", "samples", "state", "tiny.py")


def write_manifest(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def item(number, label, **content):
    """Each person has six items, one site and one split."""
    person = number // 6
    place = {"person": f"p{person}", "site": SITES[person // 4 % 2], "split": SPLITS[person % 4]}
    return content | {"label": label} | place


def true_class(number, classes):
    """One label in seven is wrong, so that calibrated scores stay clear of 0 and 1."""
    return classes[(number + (number % 7 == 0)) % len(classes)]


def write_data(folder):
    random = np.random.default_rng(0)
    files = {"tiny.py": TINY_NET, "pictures/merge.json": '{"slant": ["slant", "diagonal"]}'}
    pictures, clips, texts = [], [], []
    for n in range(PICTURE_COUNT):
        # Sixteen grey levels halve the size of the archive.
        files[f"pictures/{n}.png"] = encoded(pixels(n, n, side=20) // 16 * 16)
        pictures.append(item(n, true_class(n, ("across", "down", "diagonal")), path=f"{n}.png"))
    for n in range(144):
        clip = voice(round(random.uniform(1, 1.2) * (8000, 24_000)[n % 2]), 2)[:8000]
        rhythm = np.interp(np.arange(8000), np.linspace(0, 8000, 12), random.random(12) ** 3)
        files[f"clips/{n}.wav"] = recorded(clip * rhythm + random.normal(0, 1e-3, 8000))
        clips.append(item(n, true_class(n, ("high", "low")), path=f"{n}.wav"))
        words = [
            ("Très bien 😂", "Не ОЧЕНЬ")[n % 2],  # noqa: RUF001
            *(f"w{w}" for w in random.integers(60, size=5)),
        ]
        texts.append(item(n, true_class(n, ("Very Happy", "sad")), text=" ".join(words)))
    for n in range(2):
        files[f"samples/{n}.wav"] = files[f"clips/{n + 2}.wav"]
        files[f"samples/{n}.txt"] = texts[n + 2]["text"]
    write(folder, files)
    write_manifest(folder / "pictures/items.csv", pictures)
    wrong = [row | {"label": CLASSES[(n + 1) % 3]} for n, row in enumerate(pictures)]
    write_manifest(folder / "pictures/mislabelled.csv", wrong)
    write_manifest(folder / "clips/items.csv", clips)
    write_manifest(folder / "texts.csv", texts)


def write_models(workspace):
    """Returns the tags by role."""

    def stored(name, *arguments):
        workspace.run("train", *arguments, "--name", name)
        version = (workspace.folder / "bentoml/models" / name / "latest").read_text().strip()
        return f"{name}:{version}"

    fit_only = "--net", "tiny.py:build", "--fit-only", "--work", "fitted"
    workspace.run("train", *PICTURES, *QUICKLY, *fit_only)
    tags = {
        "float32": stored("stripes", *PICTURES, "--fitted", "fitted", "--float"),
        "int8": stored("stripes", *PICTURES, "--fitted", "fitted"),
        "speech": stored("voices", *CLIPS, *QUICKLY, "--net", "tiny.py:spectrum", "--float"),
        "text": stored("words", "texts.csv", *COLUMNS, "--epochs", 8),
    }
    workspace.run("gate", tags["float32"], *PICTURES)
    refusal = ["gate", tags["int8"], "pictures/mislabelled.csv", "--against", tags["float32"]]
    return tags, workspace.report(*refusal, status=1)


def write_state(workspace, tags):
    """Three runs of a server, the last of which is killed. Returns ids that have no label yet."""

    def predict(server, numbers, prefix):
        return [
            workspace.predict(
                server,
                f"pictures/{n}.png",
                {
                    "X-Groups": f"site={SITES[n // 3 % 2]}",
                    "X-Subject": f"visitor {n // 2}",
                    "X-Input-Id": f"{prefix}/{n}.png",
                },
            )["id"]
            for n in numbers
        ]

    def send(server, *labels, outcome="accepted"):
        reply = server.http.post("/feedback", json=labels).json()
        assert reply[outcome] == len(labels), reply

    def label(server, ids):
        send(server, *({"id": id_, "label": true_class(n, CLASSES)} for n, id_ in enumerate(ids)))

    def send_events(server, events):
        assert server.http.post("/events", json=events).json()["accepted"] == len(events)

    with workspace.serve(tags["float32"]) as server:
        earlier = predict(server, range(12), "earlier")
        label(server, earlier[:6])

    with workspace.serve(tags["int8"]) as server:
        adopted = predict(server, range(240), "adopted")
        label(server, adopted[:30])
        workspace.run("reference", "adopt", "--since", "1h", "--url", server.url)
        later = predict(server, range(240, 330), "later")
        label(server, later[:45])
        catch_up(server)
        send(server, {"id": later[1], "label": "diagonal", "groups": {"shift": "night"}})
        send(server, {"id": later[50], "label": "down", "kind": "report"})
        send(server, {"input_id": "awaited.png", "label": "across"}, outcome="pending")
        server.http.post("/predict", content=encoded(np.zeros((20, 20)))).raise_for_status()
        send_events(server, [collapsed_event(n) for n in range(400)])
        wait_for(lambda: "PredictionCollapse" in server.alerts())

    with workspace.serve(tags["int8"]) as server:
        catch_up(server)
        (worker,) = server.workers()
        (monitor,) = worker.children()
        monitor.suspend()
        unread = predict(server, range(330, 342), "unread")
        label(server, unread[:6])
        send_events(server, [collapsed_event(n) for n in range(400, 410)])
        os.killpg(server.process.pid, signal.SIGKILL)
    return {"earlier": earlier[9], "adopted": adopted[99], "later": later[60], "unread": unread[9]}


def collapsed_event(number):
    return {
        "id": f"event-{number}",
        "input_id": f"elsewhere/{number}.png",
        "scores": {"across": 0.9, "down": 0.06, "slant": 0.04},
        "groups": {"site": SITES[number % 2]},
    }


def state_questions(ids, *, ended):
    """By name, in the order in which they are asked."""
    late = [{"id": id_, "label": "across"} for id_ in ids.values()]
    late += [{"input_id": "later/301.png", "label": "down"}, {"id": "event-7", "label": "slant"}]
    awaited = {"X-Input-Id": "awaited.png", "X-Subject": "visitor 0"}
    return {
        "opened": {"see": ["export"]},
        # Alerts go stale after 15 minutes without traffic. An event that is dated at the end of
        # the old traffic brings them back as they were, however much later it is sent.
        "woken": {
            "post": "/events",
            "body": [collapsed_event(410) | {"time": ended}],
            "see": ["statistics"],
        },
        "events repeated": {
            "post": "/events",
            "body": [collapsed_event(n) | {"time": ended} for n in (3, 405)],
            "see": [],
        },
        "old ids labelled": {"post": "/feedback", "body": late, "see": ["export"]},
        "old label corrected": {
            "post": "/feedback",
            "body": [{"input_id": "later/242.png", "label": "down"}],
            "see": ["statistics"],
        },
        "pending label met": {"predict": "pictures/0.png", "headers": awaited, "see": ["export"]},
        "reverted": {"command": ["reference", "revert"], "see": []},
    }


def pack(folder, archive, *, private):
    """Refuses a file that holds any of the `private` texts, also inside a zip."""
    found = [path for kept in KEPT for path in (folder / kept, *(folder / kept).rglob("*"))]
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(filter(Path.is_file, found)):
            content = path.read_bytes()
            for text in private:
                assert not holds(content, text), f"{path} holds {text!r}"
            member = tarfile.TarInfo(str(path.relative_to(folder)))
            member.size, member.mode = len(content), path.stat().st_mode & 0o777
            tar.addfile(member, io.BytesIO(content))


def holds(content, text):
    if content.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(content)) as inner:
            return any(holds(inner.read(name), text) for name in inner.namelist())
    return any(text.encode(encoding) in content for encoding in ("utf-8", "utf-32-le"))


def precision(workspace, tag):
    manifest = workspace.folder.joinpath("bentoml/models", *tag.split(":"), "manifest.json")
    return json.loads(manifest.read_bytes())["precision"]


def record(program, release, scratch):
    write(scratch, {"site/sitecustomize.py": DISGUISE})
    writer = Workspace(program, scratch / "written", {"PYTHONPATH": scratch / "site"})
    write_data(writer.folder)
    tags, verdict = write_models(writer)
    ids = write_state(writer, tags)
    questions = state_questions(ids, ended=time.time() - AGE_SECONDS)
    server_name = f'"{socket.gethostname()}:'  # the ledger's JSON has "HOST:PID"
    private = [str(scratch), str(program.parents[1]), f"{Path.home()}/", server_name]
    release.mkdir(parents=True, exist_ok=True)
    pack(writer.folder, release / FILES, private=private)

    reader = Workspace.unpack(program, release, scratch / "read")
    with reader.serve(tags["int8"]) as server:
        state = {
            name: {"question": question, "answer": reader.ask(server, question)}
            for name, question in questions.items()
        }
    pictures = [f"pictures/{n}.png" for n in range(18, 24)]
    files = {"float32": pictures, "int8": pictures}
    files |= {
        "speech": ["samples/0.wav", "samples/1.wav"],
        "text": ["samples/0.txt", "samples/1.txt"],
    }
    answers = {
        "tags": tags,
        "models": {role: reader.model_answers(tag, files[role]) for role, tag in tags.items()},
        "precisions": {role: precision(reader, tag) for role, tag in tags.items()},
        "data": PICTURES,
        "evaluation": reader.report("evaluate", tags["float32"], *PICTURES),
        "refusal": verdict["reasons"],
        "state": state,
    }
    assert answers["precisions"]["int8"] == "int8"
    for role, model in answers["models"].items():
        assert len({one["label"] for one in model["predictions"].values()}) > 1, role
    text = json.dumps(answers, indent=1, ensure_ascii=False) + "\n"
    assert not any(holds(text.encode(), one) for one in private)
    (release / ANSWERS).write_text(text, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the release's `evenhand`, with all extras")
    parser.add_argument("name", help="of the folder to make in releases/")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        record(options.program.absolute(), RELEASES / options.name, Path(scratch))


if __name__ == "__main__":
    main()
