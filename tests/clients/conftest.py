"""Fixtures for every test here. A toolchain is installed when a test first asks for it."""

import contextlib
import os

import pytest

from cluster import PATIENCE, Klamm
from desk import Desk
from real_kafka import RealKafka
from toolchains import BROKER, KAFKA_CLIENTS, Go, Java, debian_program, run


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")
    parser.addoption(
        "--real-kafka", action="store_true", help="make the `cluster` fixture a real Kafka broker"
    )
    parser.addoption(
        "--whole-sweeps",
        action="store_true",
        help="sweep in full, not a sample, and sweep the frameworks too",
    )


def pytest_collection_modifyitems(config, items):
    if not config.option.whole_sweeps:
        items[:] = [item for item in items if not item.get_closest_marker("whole_sweeps")]
    if not (config.option.full or config.option.whole_sweeps):
        config.hook.pytest_deselected(items=[it for it in items if it.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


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


@pytest.fixture
def desk(klamm_binary, tmp_path):
    return Desk(klamm_binary, tmp_path)


@pytest.fixture(scope="session")
def real_kafka(tmp_path_factory):
    broker = RealKafka(tmp_path_factory.mktemp("kafka"))
    yield broker
    broker.stop()


@pytest.fixture
def cluster(request):
    """klamm, or with --real-kafka the real broker."""
    return request.getfixturevalue("real_kafka" if request.config.option.real_kafka else "klamm")


@pytest.fixture(scope="session")
def java():
    return Java.of(KAFKA_CLIENTS)


@pytest.fixture(scope="session")
def java_with_all_of_kafka():
    return Java(run(BROKER, "classpath").strip())


@pytest.fixture(scope="session")
def go():
    return Go()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=debian_program("chromium"))


@pytest.fixture
def visit(browser, start_klamm):
    """Opens an address. The test fails on any error in the page, or request to another place.

    The page closes before the clusters stop, which a live one would report on its console.
    """
    page = browser.new_page(viewport={"width": 1200, "height": 724})
    page.set_default_timeout(PATIENCE * 1000)
    problems, requests, places = [], [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def visit(url):
        places.append(url.partition("#")[0])
        page.goto("about:blank")
        page.goto(url)
        # Its script has run once it shows anything.
        page.wait_for_selector("#counts:not(:empty), #verdict")
        return page

    visit.page, visit.places = page, places
    yield visit
    page.close()
    assert problems == []
    assert [url for url in requests if not url.startswith(tuple(places))] == []
