"""A real broker behind a proxy that can lose a response, to tell a client's fault from klamm's."""

import contextlib
import socket
import socketserver
import threading

from toolchains import BROKER, run

API_KEYS = {"Produce": 0, "EndTxn": 26}


def frames(connection):
    with contextlib.suppress(OSError), connection.makefile("rb") as stream:
        while size := stream.read(4):
            yield size + stream.read(int.from_bytes(size))


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.doomed = set()
        with socket.create_connection(self.server.broker) as broker:
            threading.Thread(target=self.pass_requests, args=[broker], daemon=True).start()
            for response in frames(broker):
                if response[4:8] in self.doomed:
                    break
                with contextlib.suppress(OSError):
                    self.request.sendall(response)
        with contextlib.suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)

    def pass_requests(self, broker):
        with contextlib.suppress(OSError):
            for request in frames(self.request):
                api_key, correlation_id = int.from_bytes(request[4:6]), request[8:12]
                if self.server.armed.pop(api_key, None):
                    self.doomed.add(correlation_id)
                broker.sendall(request)
            broker.shutdown(socket.SHUT_WR)


class RealKafka:
    """Has what the client matrix uses of `Klamm`."""

    def __init__(self, folder):
        self.folder = folder
        self.proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
        self.proxy.daemon_threads = True
        self.proxy.armed = {}
        self.bootstrap = f"127.0.0.1:{self.proxy.server_address[1]}"
        self.env = {"KAFKA_BOOTSTRAP_SERVERS": self.bootstrap}
        advertised = f"advertised.listeners=PLAINTEXT://{self.bootstrap}"
        host, port = run(BROKER, "start", folder, "--set", advertised).split(":")
        self.proxy.broker = host, int(port)
        threading.Thread(target=self.proxy.serve_forever, daemon=True).start()

    def stop(self):
        run(BROKER, "stop", self.folder)
        self.proxy.shutdown()
        self.proxy.server_close()

    def fault(self, effect, api):
        assert effect == "drop-response"
        self.proxy.armed[API_KEYS[api]] = True
        return API_KEYS[api]

    def hits(self, fault):
        return 0 if fault in self.proxy.armed else 1
