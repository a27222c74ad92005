"""A server on loopback that fails as a test tells it to, and keeps what it was sent."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EVENTS = {"accepted": 1, "refused": 0, "refusals": []}


@contextmanager
def stub(*script, then=EVENTS, port=0):
    """Each step answers one request: a status, (status, headers), "hang up" or "stall"."""
    steps, released = list(script), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers.get("content-length", 0))))
            step = steps.pop(0) if steps else 200
            if step == "stall":
                released.wait()
            if isinstance(step, str):
                return
            status, headers = step if isinstance(step, tuple) else (step, {})
            answer = then if status == 200 else {"error": {"code": "scripted", "message": "no"}}
            with suppress(ConnectionError):
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.release = released.set
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            released.set()
            server.shutdown()
