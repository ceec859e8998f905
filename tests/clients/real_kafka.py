"""A real broker behind a proxy that can lose a frame, to tell a client's fault from klamm's."""

import contextlib
import math
import socket
import socketserver
import threading

from toolchains import BROKER, run

API_KEYS = {"Produce": 0, "EndTxn": 26, "ShareFetch": 78, "ShareAcknowledge": 79}
SHARE_GROUPS = (
    "share.coordinator.state.topic.min.isr=1",
    "share.coordinator.state.topic.num.partitions=1",
    "group.share.min.record.lock.duration.ms=1000",
    # A new member gets its partitions with a later heartbeat.
    "group.share.min.heartbeat.interval.ms=200",
    "group.share.heartbeat.interval.ms=200",
)
SMALLEST_DELIVERY = 120
"""Bytes. A ShareFetch response for one partition is shorter unless it has a batch."""


def frames(connection):
    with contextlib.suppress(OSError), connection.makefile("rb") as stream:
        while size := stream.read(4):
            yield size + stream.read(int.from_bytes(size))


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.apis = {}
        with socket.create_connection(self.server.broker) as broker:
            threading.Thread(target=self.pass_requests, args=[broker], daemon=True).start()
            for response in frames(broker):
                api_key = self.apis.pop(response[4:8])
                if self.strikes("drop-response", api_key, len(response)):
                    break
                with contextlib.suppress(OSError):
                    self.request.sendall(response)
        with contextlib.suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)

    def pass_requests(self, broker):
        with contextlib.suppress(OSError):
            for request in frames(self.request):
                api_key, correlation_id = int.from_bytes(request[4:6]), request[8:12]
                if self.strikes("drop-request", api_key, len(request)):
                    break
                self.apis[correlation_id] = api_key
                broker.sendall(request)
            broker.shutdown(socket.SHUT_WR)

    def strikes(self, effect, api_key, size):
        fault, armed = (effect, api_key), self.server.armed
        return size >= armed.get(fault, math.inf) and armed.pop(fault, None) is not None


class RealKafka:
    """Has what the client matrix uses of `Klamm`."""

    def __init__(self, folder, *settings):
        self.folder = folder
        self.proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
        self.proxy.daemon_threads = True
        self.proxy.armed = {}
        self.bootstrap = f"127.0.0.1:{self.proxy.server_address[1]}"
        self.env = {"KAFKA_BOOTSTRAP_SERVERS": self.bootstrap}
        advertised = f"advertised.listeners=PLAINTEXT://{self.bootstrap}"
        flags = [word for one in (advertised, *SHARE_GROUPS, *settings) for word in ("--set", one)]
        host, port = run(BROKER, "start", folder, *flags).split(":")
        self.proxy.broker = host, int(port)
        threading.Thread(target=self.proxy.serve_forever, daemon=True).start()

    def stop(self):
        run(BROKER, "stop", self.folder)
        self.proxy.shutdown()
        self.proxy.server_close()

    def fault(self, effect, api, delivery=False):
        assert effect in ("drop-request", "drop-response")
        fault = effect, API_KEYS[api]
        self.proxy.armed[fault] = SMALLEST_DELIVERY if delivery else 0
        return fault

    def hits(self, fault):
        return 0 if fault in self.proxy.armed else 1
