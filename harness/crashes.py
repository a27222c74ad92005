"""Crash trials: kill servers under load, and compare their counters with their answers."""

import os
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from evenhand.monitoring.daemon.loop import COMMIT_SECONDS
from evenhand.service.bento.welcome import SAMPLE
from harness.redis_server import RedisServer
from harness.servers import free_port, serve, wait_for

TARGETS = ("worker", "monitor", "supervisor", "all")
FAILURES = (
    "predictions lost",
    "predictions counted twice",
    "labels lost",
    "labels counted twice",
    "refusals and counter dips",
)
TOKEN = "crash-trial"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
CALLERS = ("retrying", "retrying", "plain", "plain")
"""One kind repeats an unanswered request with the same input id. The other gives it up."""


class RestartableServer:
    """A server that comes back on the same port and folder."""

    def __init__(self, folder: Path, **options: Any) -> None:
        self._folder, self._options, self._stack = folder, options, ExitStack()
        options["env"] = options.get("env", {}) | {"EVENHAND_TOKEN": TOKEN}
        self._port = free_port()
        self.start()

    def start(self) -> None:
        self.server = self._stack.enter_context(
            serve(self._folder, port=self._port, **self._options)
        )

    def close(self) -> None:
        self._stack.close()

    def kill(self, target: str, rng: random.Random) -> None:
        leader = psutil.Process(self.server.process.pid)
        if target in ("worker", "monitor"):
            victims = wait_for(self.server.workers if target == "worker" else self._monitors)
            with suppress(psutil.NoSuchProcess):
                rng.choice(victims).kill()
            return
        descendants = leader.children(recursive=True)
        if target == "all":
            os.killpg(leader.pid, signal.SIGKILL)
        else:
            leader.kill()
        wait_for(lambda: not any(map(_alive, descendants)))
        self.close()
        self.start()

    def _monitors(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            descendants = psutil.Process(self.server.process.pid).children(recursive=True)
            return [
                one
                for one in descendants
                if _alive(one) and "evenhand.monitoring.daemon" in one.cmdline()
            ]
        return []


@dataclass
class LoadGenerator:
    """Threads that send predictions and labels, and count what the servers acknowledged.

    Every answer is labelled, and a label is resent only until it is acknowledged.
    """

    urls: list[str]
    scraped: list[str]
    answered: list[str] = field(default_factory=list)
    abandoned: list[str] = field(default_factory=list)
    acknowledged: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    stop: threading.Event = field(default_factory=threading.Event)

    @contextmanager
    def running(self) -> Iterator[None]:
        threads = [threading.Thread(target=self._call, args=one) for one in enumerate(CALLERS)]
        threads.append(threading.Thread(target=self._watch_for_falling_counters))
        for thread in threads:
            thread.start()
        try:
            self.wait_for_more()
            time.sleep(COMMIT_SECONDS + 1)  # so that even a short run has a commit to go back to
            yield
        finally:
            self.stop.set()
            for thread in threads:
                thread.join()

    def wait_for_more(self) -> None:
        wanted = len(self.answered) + 20
        wait_for(lambda: len(self.answered) > wanted, 180)

    def totals(self) -> Counter[str]:
        """Summed over all targets, by metric family and kind of caller."""
        totals: Counter[str] = Counter()
        for url in self.scraped:
            text = httpx.get(f"{url}/metrics", headers=BEARER, timeout=30).raise_for_status().text
            for family in text_string_to_metric_families(text):
                for sample in family.samples:
                    if sample.labels.get("attribute") == "caller" and family.type == "counter":
                        totals[f"{family.name.split('_')[2]} {sample.labels['group']}"] += int(
                            sample.value
                        )
        return totals

    def reconcile(self) -> dict[str, int]:
        """Compare the servers' counters with what the callers were told."""
        sent = Counter(self.answered)
        with suppress(AssertionError):
            wait_for(lambda: all(self.totals()[f"labels {c}"] >= n for c, n in sent.items()))
        time.sleep(2.5)  # for anything that would count twice
        totals = self.totals()
        surplus = {c: totals[f"predictions {c}"] - n for c, n in sent.items()}
        labels = [totals[f"labels {c}"] - n for c, n in Counter(self.acknowledged).items()]
        return {
            "answered": len(self.answered),
            "labels acknowledged": len(self.acknowledged),
            "unanswered and given up": len(self.abandoned),
            "of those, recorded": min(max(surplus["plain"], 0), len(self.abandoned)),
            "predictions lost": sum(max(-n, 0) for n in surplus.values()),
            "predictions counted twice": max(surplus["retrying"], 0)
            + max(surplus["plain"] - len(self.abandoned), 0),
            "labels lost": sum(max(-n, 0) for n in labels),
            "labels counted twice": sum(max(n, 0) for n in labels),
            "refusals and counter dips": len(self.faults),
        }

    def _call(self, seed: int, caller: str) -> None:
        rng, unlabelled, picture = random.Random(seed), [], SAMPLE.read_bytes()
        with httpx.Client(headers=BEARER, timeout=10) as http:

            def post(path: str, *, again: bool = True, **request: Any) -> Any:
                deadline = time.monotonic() + 110  # a later retry would be a new prediction
                while time.monotonic() < deadline:
                    try:
                        answer = http.post(rng.choice(self.urls) + path, **request)
                        if answer.status_code != 503:
                            return answer.json()
                    except httpx.ConnectError:
                        pass
                    except httpx.TransportError:
                        if not again:
                            self.abandoned.append(caller)
                            return None
                    time.sleep(0.1)
                self.faults.append(f"no answer to {path}")
                return None

            def label(ids: list[str]) -> None:
                result = post("/feedback", json=[{"id": id_, "label": "sad"} for id_ in ids])
                self.acknowledged.extend([caller] * result["accepted"])
                self.faults.extend(result["refusals"])

            for number in count():
                if self.stop.is_set():
                    break
                headers = {"X-Groups": f"caller={caller}"}
                if caller == "retrying":
                    headers["X-Input-Id"] = f"{seed}/{number}"
                if answer := post(
                    "/predict", again=caller == "retrying", content=picture, headers=headers
                ):
                    self.answered.append(caller)
                    unlabelled.append(answer["id"])
                if len(unlabelled) >= 20 and number % 20 == 0:
                    rng.shuffle(unlabelled)  # half stay behind, some through many kills
                    label([unlabelled.pop() for _ in range(10)])
            for start in range(0, len(unlabelled), 10_000):
                label(unlabelled[start : start + 10_000])

    def _watch_for_falling_counters(self) -> None:
        highest: Counter[str] = Counter()
        while not self.stop.wait(0.5):
            with suppress(httpx.HTTPError):
                totals = self.totals()
                self.faults.extend([name for name, n in totals.items() if n < highest[name]])
                highest |= totals


def kills(folder: Path, times: int, *, seed: int = 0, pause: float = 3.0) -> dict[str, int]:
    """Kill one of a single server's `TARGETS` at a random moment, `times` in all."""
    rng = random.Random(seed)
    with ExitStack() as stack:
        stack.callback((node := RestartableServer(folder)).close)
        traffic = LoadGenerator([node.server.url], [node.server.url])
        with traffic.running():
            for target in rng.sample((TARGETS * times)[:times], times):
                traffic.wait_for_more()
                time.sleep(rng.uniform(0, 2 * pause))
                node.kill(target, rng)
            traffic.wait_for_more()
        return traffic.reconcile()


def replicas(folder: Path, times: int, *, seed: int = 0, pause: float = 3.0) -> dict[str, int]:
    """Kill Redis, the monitor and one of three replicas, `times` each."""
    rng = random.Random(seed)
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer(folder / "redis"))
        env, nodes = {"EVENHAND_REDIS_URL": redis.url}, []
        for name in ("monitor", "a", "b", "c"):
            command = "monitor" if name == "monitor" else "serve"
            nodes.append(RestartableServer(folder / name, command=command, workers=1, env=env))
            stack.callback(nodes[-1].close)
        urls = [node.server.url for node in nodes]
        traffic = LoadGenerator(urls[1:], urls)
        with traffic.running():
            for target in rng.sample(["redis", "monitor", "replica"] * times, 3 * times):
                traffic.wait_for_more()
                time.sleep(rng.uniform(0, 2 * pause))
                if target == "redis":
                    redis.kill()
                    traffic.wait_for_more()
                    time.sleep(pause)
                    redis.start()
                else:
                    (nodes[0] if target == "monitor" else rng.choice(nodes[1:])).kill("all", rng)
            traffic.wait_for_more()
        return traffic.reconcile()


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
