"""Fixtures for every test here. A toolchain is installed when a test first asks for it."""

import contextlib
import os

import pytest

from cluster import Klamm
from toolchains import KAFKA_CLIENTS, Go, Java


@pytest.fixture(scope="session")
def klamm_binary():
    return os.environ["KLAMM"]


@pytest.fixture
def start_klamm(klamm_binary):
    """Starts a cluster with the given flags. It stops when the test ends."""
    with contextlib.ExitStack() as running:

        def start(*flags):
            cluster = Klamm(klamm_binary, *flags)
            running.callback(cluster.stop)
            return cluster

        yield start


@pytest.fixture
def klamm(start_klamm):
    return start_klamm()


@pytest.fixture(scope="session")
def java():
    return Java(KAFKA_CLIENTS)


@pytest.fixture(scope="session")
def go():
    return Go()
