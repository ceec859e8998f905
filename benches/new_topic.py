"""The median time of a fresh producer's first write, to a topic that exists and to one that it creates."""

import statistics
import sys
import time

from cluster import Klamm
from matrix import CLIENTS, Client, Driver

TRIES = 5


def first_write_ms(client: Client, *flags: str) -> float:
    klamm = Klamm(sys.argv[1], *flags)
    driver = Driver(client, klamm.bootstrap)
    try:
        driver.open()
        started = time.monotonic()
        driver.send("orders", "apples")
        return 1000 * (time.monotonic() - started)
    finally:
        driver.stop()
        klamm.stop()


def median_ms(client: Client, *flags: str) -> float:
    return statistics.median(first_write_ms(client, *flags) for _ in range(TRIES))


for client in CLIENTS:
    # kafka-go fails the write that creates its topic.
    if not client.old and client.name != "kafka-go":
        exists, created = median_ms(client, "--topic=orders"), median_ms(client)
        print(f"| {client.name} | {exists:.0f} | {created:.0f} |", flush=True)
