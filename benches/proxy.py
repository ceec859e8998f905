"""A server that answers at once is called directly and through `klamm run --proxy`, in turns."""

import multiprocessing
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS, CALLS, LARGE = 20, 1000, 100_000_000
STATEMENT = b"INSERT INTO invoices VALUES (1)\0"
# For each protocol: its login, and one call.
PROTOCOLS = {
    "PostgreSQL": (
        b"\0\0\0\x10\0\x03\0\0user\0a\0\0",
        b"Q" + (len(STATEMENT) + 4).to_bytes(4, "big") + STATEMENT,
    ),
    "HTTP": (b"GET /health HTTP/1.1\r\n\r\n", b"POST /charge HTTP/1.1\r\nHost: a\r\n\r\n"),
    "other": (b"PING\r\n", b"INCR orders\r\n"),
}


def serve(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as connection:
            while request := connection.recv(4096):
                connection.sendall(bytes(LARGE) if request == b"large" else b"ok")


def connect(variable: str) -> socket.socket:
    host, port = os.environ[variable].split(":")
    return socket.create_connection((host, int(port)))


def microseconds(variable: str, login: bytes, call: bytes) -> float:
    """The median round trip."""
    times = []
    with connect(variable) as connection:
        for request in [login] + [call] * CALLS:
            start = time.perf_counter()
            connection.sendall(request)
            connection.recv(2)
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def peak_kib(klamm: str) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{klamm}/status").read_text())[0])


def measure(klamm: str) -> None:
    before, left = peak_kib(klamm), LARGE
    with connect("PROXIED") as connection:
        connection.sendall(b"large")
        while left and (piece := connection.recv(1 << 20)):
            left -= len(piece)
    grown = peak_kib(klamm) - before
    print(f"a reply of {LARGE - left:,} bytes raised klamm's peak memory by {grown} KiB")
    for name, requests in PROTOCOLS.items():
        turns = [
            [microseconds(it, *requests) for it in ("DIRECT", "PROXIED")] for _ in range(ROUNDS)
        ]
        direct, proxied = map(statistics.median, zip(*turns))
        added = f"{proxied - direct:.0f} µs more, {proxied / direct:.1f} times"
        print(f"{name}: {direct:.0f} µs directly, {proxied:.0f} µs through the proxy: {added}")


def main(klamm: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    multiprocessing.get_context("fork").Process(target=serve, args=[listener], daemon=True).start()
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    # The shell's process becomes klamm's.
    line = 'exec "$0" run --proxy PROXIED -- "$1" "$2" --inside $$'
    variables = os.environ | {"DIRECT": address, "PROXIED": address}
    subprocess.run(["sh", "-c", line, klamm, sys.executable, __file__], env=variables, check=True)


if sys.argv[1] == "--inside":
    measure(sys.argv[2])
else:
    main(sys.argv[1])
