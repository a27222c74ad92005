"""Ten minutes at full load: memory, the monitor's lag, scrape times, and series after junk."""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil

from benchmarks.serving.load import inputs, wrk
from benchmarks.serving.servers import evenhand, megabytes
from harness.servers import Server, serve, wait_for

JUNK = 10_000


def observe(server: Server, seconds: int, files: Iterator[bytes]) -> str:
    """Scrape and label once a second. The lag is as the monitor reports it, plus its silence."""
    scrapes, lags = [], []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        answer = server.http.post("/predict", content=next(files)).json()
        label = {"id": answer["id"], "label": answer["label"], "kind": "report"}
        server.http.post("/feedback", json=label).raise_for_status()
        response = server.http.get("/metrics")
        scrapes.append(response.elapsed.total_seconds() * 1e3)
        values = {line.partition("{")[0]: line.split()[-1] for line in response.text.splitlines()}
        silence = time.time() - float(values["evenhand_monitor_updated_timestamp_seconds"])
        lags.append(float(values["evenhand_monitor_lag_seconds"]) + silence)
        time.sleep(1)
    return (
        f"{megabytes(psutil.Process(server.process.pid)):.0f} MB | {max(lags):.2f} s "
        f"| {statistics.median(scrapes):.0f} ms | {max(scrapes):.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    minutes = parser.parse_args().minutes
    files = inputs("image")
    with tempfile.TemporaryDirectory() as folder, serve(Path(folder)) as server:
        requests = [evenhand("faces").request(server.url, file) for file in files]
        print("| Minute | Memory | Worst lag | Median scrape | Worst scrape |\n" + "|---" * 5 + "|")
        probes = itertools.cycle(files)  # one picture, sent alone, is a collapse of its group
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(wrk, requests, connections=32, seconds=60 * minutes)
            for minute in range(1, minutes + 1):
                print(f"| {minute} | {observe(server, 60, probes)} |", flush=True)
        load = loading.result()
        print(f"\n{load.rate:,.0f} requests/s, p99 {load.p99_ms:.1f} ms, {load.errors} failed")
        print(f"Alerts: {sorted(server.alerts())}. Series: {server.series_count():,}")

        for round_ in range(2):
            total = server.total("evenhand_predictions_total") + JUNK
            with httpx.Client(base_url=server.url, headers=server.http.headers) as http:
                for junk in range(round_ * JUNK, (round_ + 1) * JUNK):
                    http.get(f"/junk/{junk}")
                    groups = {"X-Groups": f"site=junk{junk},junk{junk}=a"}
                    http.post("/predict", content=files[junk % len(files)], headers=groups)
            wait_for(lambda total=total: server.total("evenhand_predictions_total") >= total)
            print(
                f"After {junk + 1:,} unknown URLs and junk groups: {server.series_count():,} series"
            )


if __name__ == "__main__":
    main()
