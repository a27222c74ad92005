"""An address on loopback that leads to a port of the test's choosing, as a virtual IP does."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Forwarder(socketserver.ThreadingTCPServer):
    """New connections go to `target`, and open ones stay where they are."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.port = target, self.server_address[1]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            other = {request: server, server: request}
            while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
