"""A real nginx on loopback, as a reverse proxy."""

import socket
import subprocess
from contextlib import contextmanager, suppress

from harness.programs import installed
from harness.servers import free_port, wait_for


@contextmanager
def nginx(folder, directives, *, location="/"):
    """Serve one `location` with these directives, and give nginx's URL."""
    port, config = free_port(), folder / "nginx.conf"
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    config.write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
        f" http {{ access_log off; {' '.join(f'{k}_temp_path {folder}/{k};' for k in kinds)}"
        f" server {{ listen 127.0.0.1:{port}; location {location} {{ {directives} }} }} }}"
    )

    def listens():
        assert process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([installed("nginx"), "-e", "stderr", "-c", config]) as process:
        try:
            wait_for(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
