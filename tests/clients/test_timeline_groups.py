"""The timeline of groups and processes, and its filters."""

import re
import shlex
import sys

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition
from playwright.sync_api import expect

from cluster import PATIENCE, wait_for
from timeline import find, labels, producer, screenshot, selected, send, story, troubles, walk
from toolchains import ROOT

EXAMPLES = ROOT / "examples" / "services"
ID = r"[0-9a-f]{8}-[0-9a-f]{4}-|\b[\w+/-]{22}\b(?<!REBALANCE_IN_PROGRESS)|producer (id )?\d"


def consumer(klamm, client_id, group="billing", protocol="classic"):
    pace = {"heartbeat.interval.ms": 50} if protocol == "classic" else {}
    made = Consumer(
        {
            "bootstrap.servers": klamm.bootstrap,
            "client.id": client_id,
            "group.id": group,
            "group.protocol": protocol,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 20,
        }
        | pace
    )
    made.subscribe(["orders"])
    return made


def progress(page):
    return page.locator(".progress").all_text_contents()


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_it_shows_who_owns_a_partition_and_how_far_its_group_has_come(start_klamm, visit, protocol):
    klamm = start_klamm("--topic", "orders:2")
    shop = producer(klamm)
    for partition in (0, 0, 0, 1):
        shop.produce(
            "orders", f"order {len(klamm.records('orders'))} {partition}", partition=partition
        )
        shop.flush(PATIENCE)
    first = consumer(klamm, "first", protocol=protocol)
    for _ in range(4):
        wait_for(lambda: first.poll(0.1), "a record")
    first.commit(offsets=[TopicPartition("orders", 0, 1)], asynchronous=False)
    second = consumer(klamm, "second", protocol=protocol)
    wait_for(lambda: [first.poll(0.05), second.poll(0.05)][1], "a record for the second")
    first.close()
    wait_for(lambda: second.poll(0.05) is None and len(second.assignment()) == 2, "a rebalance")
    second.close()

    page = visit(klamm.control)

    steps = "\n".join(story(page))
    assert not re.search(ID, steps)
    assert "first owns orders/0, orders/1 in group “billing”" in steps
    assert re.search(
        r"is Stable: (first|second) owns orders/\d, (first|second) owns orders/\d", steps
    )
    assert re.search(r"first is out of group “billing”, and no longer owns orders/\d", steps)
    assert re.search(r"Delivers orders/\d again from offset \d: first had been given up to", steps)
    assert (
        ("MEMBER_ID_REQUIRED" in steps)
        == ("REBALANCE_IN_PROGRESS" in steps)
        == (protocol == "classic")
    )
    assert [step for step in troubles(page) if "GROUP" in step.upper() or "REBALANCE" in step] == []

    find(page, "resumes orders/0 at offset 1")
    screenshot(page, f"group-{protocol}")
    assert labels(page)["group billing"] == "owner: first"
    assert progress(page) == ["delivered up to offset 2, to first", "committed offset 1"]
    expect(page.locator("#owners")).to_contain_text("first: orders/0, orders/1")
    page.keyboard.press("End")
    assert labels(page)["group billing"] == "no owner"


@pytest.mark.full
def test_a_fetch_counts_only_for_the_group_that_its_client_is_in_at_the_time(start_klamm, visit):
    klamm = start_klamm("--topic", "orders")
    shop = producer(klamm)

    def read(reader, last):
        wait_for(lambda: (got := reader.poll(0.1)) and got.value() == last, "the last record")
        return reader

    def commit(reader, offset):
        reader.commit(offsets=[TopicPartition("orders", 0, offset)], asynchronous=False)

    send(shop, "a", "b")
    first = read(consumer(klamm, "same", "first"), b"b")
    commit(first, 2)
    commit(first, 1)
    first.close()
    send(shop, "c")
    read(consumer(klamm, "same", "second"), b"c").close()
    send(shop, "d")
    loner = Consumer({"bootstrap.servers": klamm.bootstrap, "client.id": "same", "group.id": "x"})
    loner.assign([TopicPartition("orders", 0, 0)])
    read(loner, b"d")

    page = visit(klamm.control)

    assert progress(page) == [
        "delivered up to offset 1, to same",
        "committed offset 1",
        "delivered up to offset 2, to same",
        "nothing committed",
        "delivered up to offset 3",
    ]
    assert labels(page)["same"] == "not for any one group"
    assert "again from" not in "\n".join(story(page))
    assert troubles(page) == ["Group “first” resumes orders/0 at offset 1; that is back from 2 | "]
    loner.close()

    send(shop, "e")
    both = [read(consumer(klamm, "twin", group), b"e") for group in ("third", "fourth")]
    page = visit(klamm.control)
    assert progress(page).count("deliveries unknown: twin is in several groups") == 2
    for reader in both:
        reader.close()


@pytest.mark.full
def test_it_shows_kills_freezes_and_restarts_by_process(desk, visit):
    service = shlex.join([sys.executable, str(EXAMPLES / "billing.py"), "wrong"])
    flags = ["--topic=orders:2", f"--input=orders={EXAMPLES / 'orders.txt'}", "--instances=2"]
    flags += ["--fault=delay-request api=TxnOffsetCommit ms=1 then=freeze-client then.zombie=true"]
    flags += ["--fault=observe api=EndTxn skip=4 then=crash-client"]
    flags += ["--payloads", "--deny=duplicate", "--trace=run.html", "--service", service]
    desk.shell(shlex.join([desk.binary, "run", *flags]), 3)

    page = visit((desk.folder / "run.html").as_uri())

    screenshot(page, "zombie")
    assert re.search(
        r"a duplicate: .* \(from service1/\d \(rdkafka\) as “billing-\d”", selected(page)[3]
    )
    findings = page.locator("#findings").inner_text().replace(service, "")
    assert not re.search(ID, "\n".join(story(page)) + findings)
    found = "\n".join(troubles(page))
    for trouble in ["is frozen", "was killed by crash-client", "a duplicate"]:
        assert trouble in found
    zombie = find(page, "is frozen")[2]
    unfenced = f"{zombie} .rdkafka. commits what service1/. .rdkafka. owns; the commit names no gen"
    assert re.search(unfenced, found)
    expect(page.locator("#processes")).to_contain_text(f"{zombie} frozen")
    page.select_option("#partition", "orders/0")
    screenshot(page, "frozen")
    assert find(page, "is thawed")[2] == zombie
    killed = find(page, "was killed by crash-client")[2]
    expect(page.locator("#processes")).to_contain_text(f"{killed} dead")
    assert find(page, "starts again")[2] == killed
    expect(page.locator("#processes")).to_contain_text(f"{killed} running, 1 restart")
    find(page, "will resume orders/0")
    assert re.search(r"; \d+ if “billing-\d” commits", progress(page)[1])

    def joiners():
        return {step[2].split()[0] for step in walk(page) if "JoinGroup succeeded" in step[4]}

    assert joiners() == {"service1/0", "service1/1"}
    page.select_option("#process", zombie)
    assert joiners() == {zombie}
    assert "was killed by crash-client" in "\n".join(story(page))


@pytest.mark.full
def test_filters_keep_the_causes_and_stay_in_the_address(start_klamm, visit):
    klamm = start_klamm("--topic", "orders", "--payloads")
    send(producer(klamm), "apples")
    readers = [consumer(klamm, "reader", group) for group in ("billing", "audit")]
    for reader in readers:
        wait_for(lambda reader=reader: reader.poll(0.1), "a record")
    writers = {name: producer(klamm, name, transactional_id=name) for name in ("tx", "other")}
    for name, writer in writers.items():
        writer.init_transactions(PATIENCE)
        writer.begin_transaction()
        send(writer, f"by {name}", topic=f"{name}-out")
    writers["other"].commit_transaction(PATIENCE)
    klamm.do("rebalance", group="billing")
    rule = klamm.fault("drop-request", api="EndTxn", then="expire-transaction")
    with pytest.raises(KafkaException):
        writers["tx"].commit_transaction(PATIENCE)
    assert klamm.hits(rule) == 1
    for reader in readers:
        reader.close()
    causes = ["drop-request: this EndTxn", "No reply to its EndTxn", "“tx” is decided: abort"]
    rebalance = "“billing” is PreparingRebalance: an action asked"

    for field, name, shown, hidden in [
        ("topic", "tx-out", ["by tx", rebalance], ["by other", "apples", "“other” is decided"]),
        ("transaction", "other", ["by other", "“other” is committed"], ["by tx", "“tx” begins"]),
        ("group", "billing", [rebalance, "Given orders/0"], ["“audit”", "by tx"]),
    ]:
        page = visit(klamm.control)
        page.select_option(f"#{field}", name)
        steps = "\n".join(story(page))
        assert [words for words in causes + shown if words not in steps] == []
        assert [words for words in hidden if words in steps] == []

    step = find(page, "rebalance group")
    screenshot(page, "filtered")
    fragment = f"#step={step[0]}&group=billing&search=rebalance+group&routine=true"
    expect(page).to_have_url(f"{klamm.control}/{fragment}")
    shown = page.locator("#shown").text_content()
    page = visit(page.url)
    assert (selected(page), page.locator("#shown").text_content()) == (step, shown)
    expect(page.locator("#group")).to_have_value("billing")

    page = visit(f"{klamm.control}/#{step[0]}")
    assert selected(page) == step
    page.keyboard.press("/")
    page.keyboard.type("“BY ")
    for key, place, words in [
        ("", 1, "by tx"),
        ("Enter", 2, "by other"),
        ("Shift+Enter", 1, "by tx"),
    ]:
        if key:
            page.keyboard.press(key)
        expect(page.locator("#found")).to_have_text(f"{place} of 2 matches")
        assert words in selected(page)[3]
