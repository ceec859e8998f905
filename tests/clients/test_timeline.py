"""The timeline page in headless Chromium. $KLAMM_SCREENSHOTS names a folder for its pictures."""

import os
from pathlib import Path

import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect, sync_playwright

from cluster import PATIENCE, wait_for
from toolchains import debian_program, run

ORDERS = {"topic": "orders", "partition": 0}

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=debian_program("chromium"))


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails on any error in the page, or request to another place."""
    page = browser.new_page(viewport={"width": 1200, "height": 724})
    page.set_default_timeout(PATIENCE * 1000)
    problems, requests, places = [], [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def visit(url):
        places.append(url)
        page.goto(url)
        return page

    yield visit
    page.close()
    assert problems == []
    assert [url for url in requests if not url.startswith(tuple(places))] == []


@pytest.fixture
def klamm(start_klamm, visit):
    cluster = start_klamm("--topic", "orders", "--payloads")
    yield cluster
    # A live page would see the cluster stop, and say so on its console.
    visit("about:blank")


def producer(klamm, client_id="checkout", **settings):
    settings = {name.replace("_", "."): value for name, value in settings.items()}
    quick = {"reconnect.backoff.ms": 10, "retry.backoff.ms": 10, "log_level": 0}
    return Producer(
        {"bootstrap.servers": klamm.bootstrap, "client.id": client_id} | quick | settings
    )


def send(producer, *values, topic="orders"):
    for value in values:
        producer.produce(topic, value)
        assert producer.flush(PATIENCE) == 0


def screenshot(page, name):
    if folder := os.environ.get("KLAMM_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")


def selected(page):
    """The selected step's number, time, actor, what happened and what the caller was told."""
    return page.locator("[aria-selected=true] > span").all_text_contents()


def replicas(page):
    """Each broker's batches in the picture, as their offsets and status."""
    rows = {}
    for row, classes, offsets in page.locator(".logs .cell").evaluate_all(
        "cells => cells.map(c => [c.style.gridRow, c.className, c.firstChild.textContent])"
    ):
        rows.setdefault(int(row), []).append(f"{offsets} {classes.split()[1]}")
    return rows


def marks(page):
    return sorted(page.locator(".mark").all_text_contents())


def test_the_lost_reply_story_can_be_stepped_through(klamm, visit):
    checkout = producer(klamm, enable_idempotence=True)
    send(checkout, "order 41")
    for broker in (2, 3):
        klamm.do("pause-follower", broker=broker)
    klamm.fault("drop-response", api="Produce")
    checkout.produce("orders", "order 42")
    wait_for(lambda: klamm.partition("orders")["log_end_offset"] == 2, "the append")
    for _ in range(2):
        klamm.do("step-follower", broker=2, **ORDERS)
    klamm.do("set-isr", isr=[1, 2], **ORDERS)
    assert checkout.flush(PATIENCE) == 0

    page = visit(klamm.control)

    expect(page.locator("#findings")).to_contain_text("No findings")
    screenshot(page, "timeline")
    _, _, actor, happened, told = selected(page)
    assert (actor, happened) == ("checkout", "orders/0 offset 1 is in the log, and committed")
    assert "No reply" in told
    both = ["0 committed", "1 committed"]
    assert replicas(page) == {1: both, 2: both, 3: both[:1]}
    assert marks(page) == ["high watermark 2", "last stable offset 2", "log end 2"]

    page.keyboard.press("ArrowUp")
    page.keyboard.press("ArrowUp")
    assert "in-sync replicas" in selected(page)[3]
    assert replicas(page)[1] == ["0 committed", "1 unreplicated"]
    assert marks(page) == ["high watermark 1", "last stable offset 1", "log end 2"]
    expect(page.locator("#knows")).to_contain_text("checkout waits")
    expect(page.locator("#readable")).to_contain_text("up to offset 0")
    screenshot(page, "unreplicated")

    page.keyboard.press("n")
    page.keyboard.press("n")
    assert "appends nothing" in selected(page)[3]
    page.keyboard.press("ArrowDown")
    assert selected(page)[4] == "✓ Stored at orders/0 offset 1"


def test_transactions_filters_and_news_on_a_live_page(klamm, visit):
    page = visit(klamm.control)
    expect(page.locator("#findings")).to_contain_text("No findings")

    billing = producer(klamm, "billing", transactional_id="billing")
    billing.init_transactions(PATIENCE)
    for value, end in [("a", billing.commit_transaction), ("b", billing.abort_transaction)]:
        billing.begin_transaction()
        send(billing, value)
        end(PATIENCE)
    billing.begin_transaction()
    send(billing, "c")
    checkout = producer(klamm)
    send(checkout, "elsewhere", topic="audit")
    send(checkout, "d")

    expect(page.locator("#findings")).to_contain_text("1 committed record waiting")
    expect(page.locator("[aria-selected=true]")).to_contain_text("Stored at orders/0 offset 5")
    screenshot(page, "transactions")
    log = ["0 committed", "1 commit", "2 aborted", "3 abort", "4 open", "5 committed"]
    assert replicas(page) == {1: log, 2: log, 3: log}
    assert marks(page) == ["high watermark 6", "last stable offset 4", "log end 6"]

    page.select_option("#client", "checkout")
    page.select_option("#topic", "audit")
    page.uncheck("#routine")
    steps = page.locator("#rows .row").all_text_contents()
    assert any("elsewhere" in step for step in steps)
    assert all("audit/0" in step and "follower" not in step for step in steps)
    page.select_option("#client", "billing")
    expect(page.locator("#rows .row")).to_have_count(0)

    page.locator("#findings button").click()
    assert "Appends “c”" in selected(page)[3]


def test_a_saved_page_shows_a_diverged_replica_and_keeps_markup_as_text(
    start_klamm, visit, tmp_path
):
    markup = "</script><!--<img src=x onerror=console.log(1)>\x1b\u202e"
    saved = tmp_path / "trace.html"
    klamm = start_klamm("--topic", "orders", "--payloads", "--trace", saved)
    careless = producer(klamm, markup, acks=1)
    send(careless, "kept")
    klamm.fault("crash-broker", api="Produce")
    send(careless, markup, "later")
    klamm.fault("observe", client_id=markup + "never")
    klamm.stop()

    page = visit(saved.as_uri())

    assert page.locator("#findings b").all_text_contents() == ["lost", "unfired-fault"]
    assert "without offset 1" in selected(page)[3]
    page.keyboard.press("End")
    screenshot(page, "lost")
    assert replicas(page)[1] == ["0 committed", "1 diverged"]
    assert replicas(page)[2] == ["0 committed", "1 committed"]
    shown = markup[:-2] + r"\u{1b}\u{202e}"
    assert selected(page)[2] == shown
    expect(page.locator(".logs .diverged")).to_contain_text(shown)
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("#live")).to_be_hidden()


def test_a_trace_that_has_dropped_events_stays_usable(klamm, visit):
    records = 18_000
    flood = producer(klamm, batch_num_messages=1, linger_ms=0, enable_idempotence=True)
    for number in range(records):
        flood.produce("orders", str(number))
    assert flood.flush(PATIENCE) == 0

    page = visit(klamm.control)

    expect(page.locator("#shown")).to_contain_text("120,000 steps;")
    expect(page.locator("#counts")).to_contain_text("18,000 records")
    assert selected(page)[4] == f"✓ Stored at orders/0 offset {records - 1}"
    assert replicas(page)[3][-1] == f"{records - 1} committed"
    assert page.locator("body *").count() < 1000
    screenshot(page, "long")
    page.keyboard.press("Home")
    assert int(selected(page)[0]) == klamm.get("/v1/report")["counts"]["dropped_events"] + 1


@pytest.mark.parametrize(
    ("flags", "command", "status", "title", "words"),
    [
        (["--expect", "orders:2"], "true", 3, "missing in orders", "2 operations should be there"),
        (
            ["--check", "echo the rows differ; false"],
            "true",
            3,
            "the check exited",
            "the rows differ",
        ),
        ([], "false", 1, "the command exited with status 1", ""),
    ],
)
def test_the_page_of_a_failed_run_says_why(
    flags, command, status, title, words, klamm_binary, visit, tmp_path
):
    saved = tmp_path / "run.html"
    rule = "drop-response api=Fetch"
    flags = [*flags, "--topic", "orders", "--fault", rule, "--trace", saved]
    run(klamm_binary, "run", *flags, "--", command, status=status)

    page = visit(saved.as_uri())

    verdict, reason, *_ = page.locator("#findings li").all_text_contents()
    assert verdict == f"FailedThe run of “{command}”, with the fault {rule}"
    assert reason.startswith(title)
    assert words in reason
    expect(page.locator("#findings li", has_text=words or title)).to_have_count(1)
    expect(page.locator("#findings .good")).to_have_count(0)
    screenshot(page, "failed-run")
