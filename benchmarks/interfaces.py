"""The throughput of every route and of the client, at two sizes of input, each beside a peer."""

import argparse
import asyncio
import base64
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from PIL import Image

from benchmarks.serving.load import inputs, median_run
from benchmarks.timing import durations
from evenhand import AsyncClient, Client
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.faces import find_faces
from evenhand.service.model import store
from evenhand.service.model.engine import Engine
from harness.servers import Server, serve, wait_for

SECONDS = 3
WORKERS = 2


def print_row(interface: str, rate: float, unit: str, peer: str, peers_rate: float) -> None:
    print(f"| {interface} | {rate:,.0f} {unit}/s | {peer} | {rate / peers_rate:.2f} |", flush=True)


def request_rate(requests: list[httpx.Request], connections: int = 32) -> float:
    return median_run(requests, connections=connections, seconds=SECONDS, runs=3).rate


def call_rate(work: Callable[[], object], repeats: int = 9) -> float:
    """Calls a second, from the median of some that run one after another."""
    return 1 / statistics.median(durations(work, repeats))


def bare_engine(files: list[bytes]) -> float:
    artefact = store.find("faces")
    engine, arrays = (
        Engine(artefact),
        [decoder_for(artefact.manifest.input).decode(f).array for f in files],
    )
    return call_rate(lambda: engine.logits(arrays)) * len(arrays)


def predictions(server: Server, files: list[bytes]) -> None:
    def post(path: str, **body: object) -> httpx.Request:
        return httpx.Request("POST", server.url + path, **body)

    texts = [base64.b64encode(file).decode() for file in files]
    raw = request_rate([post("/predict", content=file) for file in files])
    form = request_rate([post("/predict", files={"file": file}) for file in files])
    print_row("`/predict`, multipart", form, "images", "the file as the body", raw)
    json = request_rate([post("/predict", json={"data": text}) for text in texts])
    print_row("`/predict`, JSON", json, "images", "the file as the body", raw)

    for size in (25, 250):
        with ProcessPoolExecutor(WORKERS) as pool:
            bare = sum(pool.map(bare_engine, [files] * WORKERS))
        parts = [slice(start, start + size) for start in range(0, len(files), size)]
        for name, bodies in {
            "JSON": [{"json": {"items": texts[part]}} for part in parts],
            "multipart": [{"files": [("file", file) for file in files[part]]} for part in parts],
        }.items():
            rate = size * request_rate([post("/predict/batch", **body) for body in bodies], 16)
            print_row(f"`/predict/batch`, {size}, {name}", rate, "images", "two bare engines", bare)


def photos(server: Server, files: list[bytes]) -> None:
    spec = store.find("faces").manifest.input
    for width, height in ((1280, 960), (4000, 3000)):
        scene = Image.effect_noise((32, 24), 40).resize((width, height)).convert("RGB")
        for place, file in enumerate(files[:3]):
            face = Image.open(io.BytesIO(file)).resize((width // 5, width // 5))
            scene.paste(face, (place * width // 3, height // 3))
        scene.save(file := io.BytesIO(), "JPEG")
        photo = file.getvalue()
        rate = call_rate(
            lambda p=photo: server.http.post("/predict/faces", content=p).json()["faces"]
        )
        alone = call_rate(lambda p=photo: find_faces(p, spec))
        print_row(
            f"`/predict/faces`, {width}×{height}", rate, "photos", "the detector alone", alone
        )


def clients(server: Server, files: list[bytes]) -> None:
    some = files[:300]
    plain = call_rate(lambda: [server.http.post("/predict", content=f).json() for f in some], 3)
    with Client(server.url) as client:
        rate = call_rate(lambda: [client.predict(file) for file in some], 3)
    print_row("`Client.predict`", rate * len(some), "images", "plain httpx", plain * len(some))

    async def concurrently(make: Callable, send: Callable) -> None:
        async def several(part: list[bytes]) -> None:
            for file in part:
                await send(client, file)

        async with make() as client:
            await asyncio.gather(*(several(files[start:1000:10]) for start in range(10)))

    ours = lambda: AsyncClient(server.url), lambda client, file: client.predict(file)
    theirs = httpx.AsyncClient, lambda http, file: http.post(f"{server.url}/predict", content=file)
    rate, plain = (
        1000 * call_rate(lambda w=w: asyncio.run(concurrently(*w)), 3) for w in (ours, theirs)
    )
    print_row("`AsyncClient.predict`, 10 at once", rate, "images", "plain httpx", plain)


def uploads(server: Server, files: list[bytes]) -> None:
    """Timed until the rows show in the counters, so the monitor's share is in the figure."""
    classes = server.http.get("/model").json()["classes"]
    random = np.random.default_rng(0)
    names = [f"score_{name}" for name in classes]
    batch = {"items": [base64.b64encode(file).decode() for file in files[:250]]}

    def labels(count: int) -> list[dict]:
        made = [server.http.post("/predict/batch", json=batch).json() for _ in range(count // 250)]
        return [{"id": p["id"], "label": p["label"]} for m in made for p in m["predictions"]]

    def events(count: int) -> list[dict]:
        rows = random.dirichlet(np.ones(len(classes)), count).round(6).tolist()
        return [dict(zip(names, scores, strict=True)) for scores in rows]

    def as_csv(rows: list[dict]) -> str:
        return "\n".join(",".join(map(str, cells)) for cells in [rows[0], *map(dict.values, rows)])

    for path, make, counter in (
        ("/feedback", labels, "evenhand_labels_total"),
        ("/events", events, "evenhand_predictions_total"),
    ):
        for form in ("JSON", "CSV"):
            rates = []
            for size in (500, 5000):
                rows = make(50_000)
                parts = [rows[start : start + size] for start in range(0, len(rows), size)]
                bodies = [{"json": p} if form == "JSON" else {"content": as_csv(p)} for p in parts]
                requests = [httpx.Request("POST", server.url + path, **body) for body in bodies]
                time.sleep(2)
                goal, began = server.total(counter) + len(rows), time.perf_counter()
                for request in requests:
                    server.http.send(request).raise_for_status()
                wait_for(lambda c=counter, goal=goal: server.total(c) >= goal)
                rates.append(len(rows) / (time.perf_counter() - began))
            print_row(f"`{path}`, 5,000, {form}", rates[1], "rows", "500 a request", rates[0])


def readers(server: Server, files: list[bytes]) -> None:
    probe = call_rate(lambda: server.http.get("/readyz"), 99)
    for groups in (3, 30):
        for number, file in enumerate(files):
            server.http.post("/predict", content=file, headers={"X-Groups": f"a={number % groups}"})
        time.sleep(3)
        for path in ("/status", "/metrics"):
            rate = call_rate(lambda path=path: server.http.get(path).raise_for_status(), 99)
            print_row(f"`{path}`, {groups} groups", rate, "requests", "`/readyz`", probe)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    files = inputs("image")
    print("| Interface | Rate | Peer | Ratio |\n" + "|---" * 4 + "|")
    for part in (predictions, photos, clients, uploads, readers):
        with (
            tempfile.TemporaryDirectory() as folder,
            serve(Path(folder), workers=WORKERS) as server,
        ):
            time.sleep(3)  # for the second worker
            part(server, files)


if __name__ == "__main__":
    main()
