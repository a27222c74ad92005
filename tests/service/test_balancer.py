import random
import socket
from http.client import HTTPResponse

import pytest

from evenhand.service.http.balancer import INTERVAL_SECONDS, ConnectionBalancer
from harness.servers import serve, wait_for


def closes_by_interval(folder, connections, intervals):
    """Every connection always has a request under way. One that is closed goes to any worker."""
    choose, count = random.Random(0), len(connections)
    workers = [ConnectionBalancer(folder / "loads", worker=n, workers=count) for n in range(count)]
    step, now, closes = INTERVAL_SECONDS / 4.5, 1.0, []
    for _ in range(intervals):
        closes.append(0)
        for _ in range(5):
            now += step
            for place, worker in enumerate(workers):
                closed = sum(
                    worker.count_request(now - step, now) for _ in range(connections[place])
                )
                connections[place] -= closed
                closes[-1] += closed
                for _ in range(closed):
                    connections[choose.randrange(count)] += 1
    return closes


@pytest.mark.parametrize("connections", [[32, 0], [0, 0, 100, 0], [40, 24]], ids=str)
def test_a_lopsided_pool_evens_out_and_then_stays_put(tmp_path, connections):
    closes = closes_by_interval(tmp_path, connections, 100)
    assert min(connections) >= 0.65 * max(connections)
    assert not any(closes[-20:])


@pytest.mark.parametrize("connections", [[64], [2, 0], [17, 15]], ids=str)
def test_nobody_is_moved_for_nothing(tmp_path, connections):
    assert not any(closes_by_interval(tmp_path, connections, 20))


def is_closed_after_its_answer(connection):
    with HTTPResponse(connection) as answer:
        answer.begin()
        assert (answer.status, answer.read()[-1:]) == (200, b"}")
        return answer.will_close


def test_a_worker_that_holds_every_connection_hands_some_over(tmp_path, face):
    request = b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(face) + face
    with serve(tmp_path) as server:
        asleep, _ = wait_for(lambda: len(workers := server.workers()) == 2 and workers)
        asleep.suspend()
        try:
            address = "127.0.0.1", server.http.base_url.port
            pool = [socket.create_connection(address, 60) for _ in range(64)]

            def one_is_closed():
                for _ in range(50):
                    for connection in pool:
                        connection.sendall(request)
                    if sum(map(is_closed_after_its_answer, pool)):
                        return True
                return False

            wait_for(one_is_closed)
        finally:
            asleep.resume()
        for connection in pool:
            connection.close()
