"""Kills real servers under load, and checks that nothing answered is lost or counted twice.

    python -m benchmarks.crashes kills --count 50
    python -m benchmarks.crashes replicas --count 3

`kills` sends SIGKILL to a worker, the monitor, the supervisor or all of them, at random moments.
`replicas` runs three replicas, and kills Redis, the monitor and a replica `--count` times each.
"""

import argparse
import os
import random
import signal
import tempfile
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
CALLERS = ("retrying", "retrying", "plain", "plain")
"""One kind repeats an unanswered request with the same input id. The other gives it up."""


class Node:
    """A server that comes back on the same port and folder."""

    def __init__(self, folder: Path, **options: Any) -> None:
        self._folder, self._options, self._stack = folder, options, ExitStack()
        self._port = free_port()
        self.start()

    def start(self) -> None:
        self.server = self._stack.enter_context(
            serve(self._folder, port=self._port, **self._options)
        )

    def close(self) -> None:
        self._stack.close()

    def kill(self, target: str, dice: random.Random) -> None:
        leader = psutil.Process(self.server.process.pid)
        if target in ("worker", "monitor"):
            victims = wait_for(self.server.workers if target == "worker" else self._monitors)
            with suppress(psutil.NoSuchProcess):
                dice.choice(victims).kill()
            return
        family = leader.children(recursive=True)
        if target == "all":
            os.killpg(leader.pid, signal.SIGKILL)
        else:
            leader.kill()
        wait_for(lambda: not any(map(_alive, family)))
        self.close()
        self.start()

    def _monitors(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            family = psutil.Process(self.server.process.pid).children(recursive=True)
            return [
                one
                for one in family
                if _alive(one) and "evenhand.monitoring.daemon" in one.cmdline()
            ]
        return []


@dataclass
class Traffic:
    """Every answer is labelled, and a label is resent only until it is acknowledged."""

    urls: list[str]
    scraped: list[str]
    answered: list[str] = field(default_factory=list)
    in_doubt: list[str] = field(default_factory=list)
    acknowledged: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    stop: threading.Event = field(default_factory=threading.Event)

    @contextmanager
    def flowing(self) -> Iterator[None]:
        threads = [threading.Thread(target=self._call, args=one) for one in enumerate(CALLERS)]
        threads.append(threading.Thread(target=self._watch_for_dips))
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
        """Summed over all targets, by family and kind of caller."""
        totals: Counter[str] = Counter()
        for url in self.scraped:
            text = httpx.get(f"{url}/metrics", timeout=30).raise_for_status().text
            for family in text_string_to_metric_families(text):
                for sample in family.samples:
                    if sample.labels.get("attribute") == "caller" and family.type == "counter":
                        totals[f"{family.name.split('_')[2]} {sample.labels['group']}"] += int(
                            sample.value
                        )
        return totals

    def verdict(self) -> dict[str, int]:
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
            "unanswered and given up": len(self.in_doubt),
            "of those, recorded": min(max(surplus["plain"], 0), len(self.in_doubt)),
            "predictions lost": sum(max(-n, 0) for n in surplus.values()),
            "predictions counted twice": max(surplus["retrying"], 0)
            + max(surplus["plain"] - len(self.in_doubt), 0),
            "labels lost": sum(max(-n, 0) for n in labels),
            "labels counted twice": sum(max(n, 0) for n in labels),
            "refusals and counter dips": len(self.faults),
        }

    def _call(self, seed: int, caller: str) -> None:
        dice, unlabelled, picture = random.Random(seed), [], SAMPLE.read_bytes()
        with httpx.Client(timeout=10) as http:

            def post(path: str, *, again: bool = True, **request: Any) -> Any:
                deadline = time.monotonic() + 110  # a later retry would be a new prediction
                while time.monotonic() < deadline:
                    try:
                        answer = http.post(dice.choice(self.urls) + path, **request)
                        if answer.status_code != 503:
                            return answer.json()
                    except httpx.ConnectError:
                        pass
                    except httpx.TransportError:
                        if not again:
                            self.in_doubt.append(caller)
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
                    dice.shuffle(unlabelled)  # half stay behind, some through many kills
                    label([unlabelled.pop() for _ in range(10)])
            for start in range(0, len(unlabelled), 10_000):
                label(unlabelled[start : start + 10_000])

    def _watch_for_dips(self) -> None:
        highest: Counter[str] = Counter()
        while not self.stop.wait(0.5):
            with suppress(httpx.HTTPError):
                totals = self.totals()
                self.faults.extend([name for name, n in totals.items() if n < highest[name]])
                highest |= totals


def kills(folder: Path, times: int, *, seed: int = 0, pause: float = 3.0) -> dict[str, int]:
    dice = random.Random(seed)
    with ExitStack() as stack:
        stack.callback((node := Node(folder)).close)
        traffic = Traffic([node.server.url], [node.server.url])
        with traffic.flowing():
            for target in dice.sample((TARGETS * times)[:times], times):
                traffic.wait_for_more()
                time.sleep(dice.uniform(0, 2 * pause))
                node.kill(target, dice)
            traffic.wait_for_more()
        return traffic.verdict()


def replicas(folder: Path, times: int, *, seed: int = 0, pause: float = 3.0) -> dict[str, int]:
    dice = random.Random(seed)
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer(folder / "redis"))
        env, nodes = {"EVENHAND_REDIS_URL": redis.url}, []
        for name in ("monitor", "a", "b", "c"):
            command = "monitor" if name == "monitor" else "serve"
            nodes.append(Node(folder / name, command=command, workers=1, env=env))
            stack.callback(nodes[-1].close)
        urls = [node.server.url for node in nodes]
        traffic = Traffic(urls[1:], urls)
        with traffic.flowing():
            for target in dice.sample(["redis", "monitor", "replica"] * times, 3 * times):
                traffic.wait_for_more()
                time.sleep(dice.uniform(0, 2 * pause))
                if target == "redis":
                    redis.kill()
                    traffic.wait_for_more()
                    time.sleep(pause)
                    redis.start()
                else:
                    (nodes[0] if target == "monitor" else dice.choice(nodes[1:])).kill("all", dice)
            traffic.wait_for_more()
        return traffic.verdict()


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trial", choices=["kills", "replicas"])
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trial = kills if options.trial == "kills" else replicas
        result = trial(Path(folder), options.count, seed=options.seed)
    for name, number in result.items():
        print(f"{number:>10,}  {name}")
    raise SystemExit(any(result[name] for name in FAILURES))


if __name__ == "__main__":
    main()
