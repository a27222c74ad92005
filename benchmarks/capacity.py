"""What a prediction costs a replica, Redis and the monitor, and what 100 replicas would need.

It loads one real replica for some seconds, and reads CPU times and sizes. The figures for 100 are
those, multiplied: they are not a measurement of 100.
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import redis

from benchmarks.serving.load import inputs, wrk
from evenhand.demo.scenes import SITES
from harness.servers import free_port, serve, wait_for

REPLICAS = 100
IDLE_SECONDS = 10
REQUESTS = "evenhand_http_request_duration_seconds_count"


def cpu_seconds(server):
    parent = psutil.Process(server.process.pid)
    return sum(sum(each.cpu_times()[:2]) for each in (parent, *parent.children(recursive=True)))


def rates_during(read, work):
    """How much each of the counters that `read` gives grows in a second of `work`."""
    before, started = read(), time.monotonic()
    work()
    seconds = time.monotonic() - started
    return {name: (count - before[name]) / seconds for name, count in read().items()}


def measure(folder, stack, seconds):
    """Rates with a busy replica, with an idle one and with none, and the numbers of series."""
    port = free_port()
    command = f"redis-server --port {port} --bind 127.0.0.1 --appendonly yes".split()
    store = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL))
    stack.callback(store.kill)
    client, env = (
        redis.Redis("127.0.0.1", port),
        {"EVENHAND_REDIS_URL": f"redis://127.0.0.1:{port}"},
    )
    monitor = stack.enter_context(serve(folder / "monitor", command="monitor", env=env))

    def shared():
        info = client.info()
        return {
            "Redis": info["used_cpu_sys"] + info["used_cpu_user"],
            "Monitor": cpu_seconds(monitor),
            "in": info["total_net_input_bytes"],
            "out": info["total_net_output_bytes"],
            "rows": monitor.total("evenhand_predictions_total"),
            "ledger": monitor.total("evenhand_ledger_bytes"),
        }

    with serve(folder / "replica", env=env) as replica:
        url, sites = f"{replica.url}/predict", [{"X-Groups": f"site={site}"} for site in SITES]
        requests = [
            httpx.Request("POST", url, content=file, headers=sites[index % len(sites)])
            for index, file in enumerate(inputs("image"))
        ]

        def load(seconds):
            wrk(requests, connections=32, seconds=seconds)
            answered = replica.total(REQUESTS, route="/predict", status="200")
            wait_for(lambda: monitor.total("evenhand_predictions_total") >= answered)

        def everything():
            return shared() | {"Replica": cpu_seconds(replica)}

        load(3)
        busy = rates_during(everything, lambda: load(seconds))
        idle = rates_during(everything, lambda: time.sleep(IDLE_SECONDS))
        series = [each.series_count() for each in (replica, monitor)]
    alone = rates_during(shared, lambda: time.sleep(IDLE_SECONDS))
    return busy, idle, alone, series


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        busy, idle, alone, series = measure(Path(folder), stack, seconds)
    each = {name: (busy[name] - idle[name]) / busy["rows"] for name in busy}
    per_idle_replica = {name: idle[name] - alone[name] for name in alone}

    print("| Measured | |\n|---|---|")
    print(f"| Predictions a second of one replica | {busy['rows']:,.0f} |")
    for part in ("Replica", "Redis", "Monitor"):
        print(f"| {part}: CPU for a prediction | {1e6 * each[part]:.1f} µs |")
    print(f"| A prediction in a buffer or in Redis | {each['in']:.0f} bytes |")
    print(f"| A prediction in the ledger | {each['ledger']:.0f} bytes |")
    print(f"| Redis's CPU for each idle replica | {per_idle_replica['Redis']:.2%} of a core |")
    print(f"| Redis's output to each idle replica | {per_idle_replica['out'] / 1e3:.0f} kB/s |")
    print(f"| Series of a replica, and of the monitor | {series[0]}, {series[1]} |")

    def projected(name, rate):
        return rate * each[name] + REPLICAS * per_idle_replica[name] + alone[name]

    rows = {
        "Predictions a second in all": lambda rate: f"{rate:,.0f}",
        "Cores of Redis": lambda rate: f"{projected('Redis', rate):.2f}",
        "Cores of the monitor": lambda rate: f"{rate * each['Monitor'] + idle['Monitor']:.2f}",
        "Redis's output": lambda rate: f"{projected('out', rate) / 1e6:.0f} MB/s",
        "Ledger for a day of ids": lambda rate: f"{rate * each['ledger'] * 86_400 / 1e9:,.0f} GB",
        "Minutes of ids in 2 GiB": lambda rate: f"{2**31 / (rate * each['ledger']) / 60:,.0f}",
        "Minutes to fill 1 GiB of Redis": lambda rate: f"{2**30 / (rate * each['in']) / 60:.1f}",
        "Hours to fill a replica's 1 GiB": lambda rate: (
            f"{2**30 * REPLICAS / (rate * each['in']) / 3600:.1f}"
        ),
    }
    rates = 50, 500, round(busy["rows"], -2)
    print(f"\n| {REPLICAS} replicas, each at | {' | '.join(f'{rate:,.0f}/s' for rate in rates)} |")
    print("|---" * 4 + "|")
    for name, cell in rows.items():
        print(f"| {name} | {' | '.join(cell(REPLICAS * rate) for rate in rates)} |")
    print(f"\nOne core of the monitor takes {1 / each['Monitor']:,.0f} predictions a second.")


if __name__ == "__main__":
    main()
