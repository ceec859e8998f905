"""Two real brokers, and a proxy through which a test watches one program and times its faults."""

import contextlib
import os
import select
import signal
import socket
import socketserver
import struct
import threading
from dataclasses import dataclass

import kafka
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

from cluster import PATIENCE, wait_for
from toolchains import BROKER, run

HOST = "127.0.0.1"
OFFSETS = "__consumer_offsets"
APIS = {
    0: "Produce",
    1: "Fetch",
    3: "Metadata",
    9: "OffsetFetch",
    10: "FindCoordinator",
    12: "Heartbeat",
    18: "ApiVersions",
    23: "OffsetForLeaderEpoch",
    25: "AddOffsetsToTxn",
    26: "EndTxn",
    28: "TxnOffsetCommit",
}


class RealPair:
    """Broker 1 stays up and coordinates all transactions. Either can coordinate all groups."""

    def __init__(self, folder):
        self.folder = folder
        flags = ["--brokers", "2"]
        flags += ["--set", "offsets.topic.num.partitions=1"]
        flags += ["--set", "transaction.state.log.num.partitions=1"]
        addresses = run(BROKER, "start", folder, *flags).strip().split(",")
        self.bootstrap = addresses[0]
        self.ports = [int(address.split(":")[1]) for address in addresses]
        self.admin = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 2})

    def stop(self):
        run(BROKER, "stop", self.folder)

    def place_coordinators(self):
        self.create_topic("__transaction_state", [[1]])
        self.create_topic(OFFSETS, [[2, 1]])

    def create_topic(self, name, replicas):
        """Takes the brokers of each partition, with the leader first."""
        new = NewTopic(name, len(replicas), replica_assignment=replicas)
        self.admin.create_topics([new])[name].result(PATIENCE)
        self.wait_for_partition(name, lambda partition: partition.leader == replicas[0][0])

    def wait_for_partition(self, topic, condition):
        def holds():
            with contextlib.suppress(KafkaException):
                found = self.admin.list_topics(topic, 5).topics[topic].partitions.get(0)
                return found and condition(found)

        wait_for(holds, f"a change in {topic}")

    def second_is_up(self):
        return 2 in self.admin.list_topics(timeout=PATIENCE).brokers

    def stop_second(self):
        """Shuts broker 2 down as an operator does, and waits until it has left Metadata."""
        if self.second_is_up():
            process = os.pidfd_open(int((self.folder / "2.pid").read_text()))
            signal.pidfd_send_signal(process, signal.SIGTERM)
            assert select.select([process], [], [], PATIENCE)[0], "broker 2 did not end"
            os.close(process)
            wait_for(lambda: not self.second_is_up(), "broker 2 to leave Metadata")

    def start_second(self):
        if not self.second_is_up():
            run(BROKER, "restart", self.folder, "2")

    def elect(self, topic, broker):
        """Elects the leader of partition 0. The brokers learn of it a little later."""
        self.wait_for_partition(topic, lambda partition: len(partition.isrs) == 2)
        # confluent-kafka cannot reassign partitions.
        with contextlib.closing(kafka.KafkaAdminClient(bootstrap_servers=self.bootstrap)) as admin:
            order = {kafka.TopicPartition(topic, 0): [broker, 3 - broker]}
            assert not any(admin.alter_partition_reassignments(order).values())
            admin.elect_leaders(0, {topic: [0]})

    def move_groups(self, broker):
        """Makes the broker the coordinator of every group. Broker 2 is started if need be."""
        self.start_second()
        self.elect(OFFSETS, broker)
        refusal = KafkaError.NOT_COORDINATOR
        wait_for(lambda: self.group_error(broker) == 0, "the new coordinator")
        wait_for(lambda: self.group_error(3 - broker) == refusal, "the old one to resign")

    def group_error(self, broker):
        """The error in this broker's own answer to a DescribeGroups v0."""
        request = struct.pack(">hhih ih1s", 15, 0, 0, 0, 1, 1, b"g")
        return int.from_bytes(ask(self.ports[broker - 1], request)[12:14])


class KlammPair:
    """klamm with two brokers, in the place of a `RealPair`."""

    def __init__(self, start_klamm):
        self.klamm = start_klamm("--brokers", "2")
        self.bootstrap = self.klamm.bootstrap
        self.ports = [int(address.split(":")[1]) for address in self.bootstrap.split(",")]

    def create_topic(self, name, replicas):
        admin = AdminClient({"bootstrap.servers": self.bootstrap})
        new = NewTopic(name, len(replicas), replica_assignment=replicas)
        admin.create_topics([new])[name].result(PATIENCE)

    def elect(self, topic, broker):
        self.klamm.do("elect-leader", topic=topic, partition=0, broker=broker)


def move_leader(pair, topic, broker):
    """Makes the broker the leader of partition 0, and waits until both brokers know."""
    name = topic.encode()
    request = struct.pack(
        f">hhih iih{len(name)}s iiq", 2, 1, 0, 0, -1, 1, len(name), name, 1, 0, -1
    )

    def error(broker):
        """The error in this broker's own answer to a ListOffsets v1."""
        return int.from_bytes(ask(pair.ports[broker - 1], request)[-18:-16])

    pair.elect(topic, broker)
    refusal = KafkaError.NOT_LEADER_FOR_PARTITION
    wait_for(lambda: error(broker) == 0, "the new leader")
    wait_for(lambda: error(3 - broker) == refusal, "the old one to resign")


def ask(port, request):
    with socket.create_connection((HOST, port)) as connection:
        connection.sendall(len(request).to_bytes(4) + request)
        return receive(connection)


@dataclass
class Exchange:
    api: str | int
    request: bytes
    response: bytes


def receive(connection):
    """Reads one frame and no further. It is empty if the connection has closed."""
    size = connection.recv(4, socket.MSG_WAITALL)
    return size and size + connection.recv(int.from_bytes(size), socket.MSG_WAITALL)


class Relay(socketserver.BaseRequestHandler):
    """Passes on one request at a time, which is also how a broker serves a connection."""

    def handle(self):
        proxy = self.server.proxy
        with contextlib.suppress(OSError), socket.create_connection(self.server.broker) as broker:
            # Between requests, the broker's end is readable only if the broker has closed it.
            while broker not in select.select([broker, self.request], [], [])[0]:
                if not (request := receive(self.request)):
                    return
                key = int.from_bytes(request[4:6])
                api = APIS.get(key, key)
                proxy.strike("before", api)
                broker.sendall(request)
                if not (response := receive(broker)):
                    return
                proxy.exchanges.append(Exchange(api, request, response))
                if proxy.strike("after", api) is Proxy.DROP:
                    return
                self.request.sendall(proxy.readdress(response))


class Hold:
    def __init__(self):
        self.entered, self.released = threading.Event(), threading.Event()

    def enter(self):
        self.entered.set()
        self.released.wait(PATIENCE)

    def wait(self):
        assert self.entered.wait(PATIENCE), "the request did not come"

    def release(self):
        self.released.set()


class Proxy:
    """Stands before both brokers. It changes nothing in a response but their addresses."""

    DROP = object()

    def __init__(self, pair):
        self.exchanges = []
        self.armed = {}
        self.servers = {}
        for port in pair.ports:
            server = self.servers[port] = socketserver.ThreadingTCPServer((HOST, 0), Relay)
            server.daemon_threads, server.proxy, server.broker = True, self, (HOST, port)
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.bootstrap = f"{HOST}:{self.servers[pair.ports[0]].server_address[1]}"

    def stop(self):
        for server in self.servers.values():
            server.shutdown()
            server.server_close()

    def arm(self, when, api, action, skip=0):
        """Runs the action once, "before" or "after" the broker serves a request of the API.

        The connection waits meanwhile. If the action gives DROP, the response is lost.
        """
        self.armed[when, api] = iter([None] * skip + [action])

    def hold(self, when, api):
        """Makes the next request of the API wait there, and its connection with it."""
        hold = Hold()
        self.arm(when, api, hold.enter)
        return hold

    def strike(self, when, api):
        action = next(self.armed.get((when, api), iter(())), None)
        return action and action()

    def readdress(self, response):
        host = HOST.encode()
        for port, server in self.servers.items():
            ours = server.server_address[1]
            response = response.replace(host + port.to_bytes(4), host + ours.to_bytes(4))
        return response

    def served(self, api):
        return [exchange for exchange in self.exchanges if exchange.api == api]

    def since(self, api):
        """The exchanges after the last one of this API."""
        apis = [exchange.api for exchange in self.exchanges]
        return self.exchanges[len(apis) - apis[::-1].index(api) :]
