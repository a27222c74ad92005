"""A real, persistent Redis on loopback, which a test may kill and start again."""

import shutil
import subprocess
from contextlib import suppress

import redis

from harness.programs import installed
from harness.servers import free_port, wait_for


class RedisServer:
    """A Redis process that keeps its port and its append-only file across restarts."""

    def __init__(self, folder, *options):
        self.folder, self._options = folder, options
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--appendonly", "yes"]
        self.process = subprocess.Popen(
            [installed("redis-server"), *options, "--save", "", *self._options],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
        )

        def answers():
            with suppress(redis.RedisError):
                return self.client.ping()

        wait_for(answers)

    def kill(self, *, lose_data=False):
        self.process.kill()
        self.process.wait()
        if lose_data:
            shutil.rmtree(self.folder)
