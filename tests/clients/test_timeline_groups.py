"""The timeline of groups and processes, and its filters."""

import re
import shlex
import sys

import pytest
from confluent_kafka import KafkaException, TopicPartition
from playwright.sync_api import expect

from cluster import PATIENCE, wait_for
from timeline import (
    consumer,
    find,
    labels,
    producer,
    progress,
    screenshot,
    selected,
    send,
    story,
    troubles,
    walk,
)
from toolchains import ROOT, debian_program, run

EXAMPLES = ROOT / "examples" / "services"
ID = r"[0-9a-f]{8}-[0-9a-f]{4}-|\b[\w+/-]{22}\b(?<!REBALANCE_IN_PROGRESS)|producer (id )?\d"


def read(reader, last):
    wait_for(lambda: (got := reader.poll(0.1)) and got.value() == last, "the last record")
    return reader


def commit(reader, offset, partition=0):
    reader.commit(offsets=[TopicPartition("orders", partition, offset)], asynchronous=False)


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
    assert re.search(r"Delivers orders/\d again from offset \d: first was given it at step", steps)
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

    send(shop, "a", "b")
    first = read(consumer(klamm, "same", "first"), b"b")
    commit(first, 2)
    commit(first, 1)
    first.close()
    send(shop, "c")
    read(consumer(klamm, "same", "second"), b"c").close()
    send(shop, "d")
    loner = read(consumer(klamm, "same", "x", assigned=[TopicPartition("orders", 0, 0)]), b"d")

    page = visit(klamm.control)

    assert progress(page) == [
        "delivered up to offset 1, to same",
        "committed offset 1",
        "delivered up to offset 2, to same",
        "nothing committed",
        "delivered up to offset 3",
    ]
    assert re.fullmatch(r"connection \d+, group unknown", labels(page)["same"])
    assert "again from" not in "\n".join(story(page))
    assert troubles(page) == ["Group “first” resumes orders/0 at offset 1; that is back from 2 | "]
    loner.close()


@pytest.mark.parametrize("protocol", ["classic", pytest.param("consumer", marks=pytest.mark.full)])
def test_two_members_with_one_client_id_are_told_apart(start_klamm, visit, protocol):
    klamm = start_klamm("--brokers=1", "--topic=orders:2")
    first = consumer(klamm, "rdkafka", protocol=protocol)
    wait_for(lambda: first.poll(0.05) or first.assignment(), "the first assignment")
    both = [first, consumer(klamm, "rdkafka", protocol=protocol)]
    wait_for(
        lambda: [it.poll(0.05) or len(it.assignment()) for it in both] == [1, 1], "a rebalance"
    )
    places = [reader.assignment()[0].partition for reader in both]
    shop = producer(klamm)
    for reader, place in zip(both, places, strict=True):
        shop.produce("orders", str(place), partition=place)
        commit(read(reader, str(place).encode()), 1, place)
    commit(both[1], 1, places[0])

    page = visit(f"{klamm.control}/?live=false")

    for reader in both:
        reader.close()
    for name, place in zip(["rdkafka #1", "rdkafka #2"], places, strict=True):
        assert find(page, f"Given orders/{place}")[2] == name
        assert progress(page)[0] == f"delivered up to offset 0, to {name}"
    screenshot(page, "namesakes")
    committers = [step[2] for step in walk(page) if "OffsetCommit succeeded" in step[4]]
    assert committers == ["rdkafka #1", "rdkafka #2", "rdkafka #2"]
    assert [step.split("; ")[1] for step in troubles(page)] == [
        "rdkafka #2 commits what rdkafka #1 owns | "
    ]


@pytest.mark.full
def test_a_first_delivery_to_another_group_or_to_kcat_is_no_repeat(start_klamm, visit):
    klamm = start_klamm("--topic", "orders")
    send(producer(klamm), "a", "b")
    both = [read(consumer(klamm, "rdkafka", group), b"b") for group in ("billing", "audit")]
    for reader in both:
        commit(reader, 2)
    run(debian_program("kcat"), "-C", "-e", "-b", klamm.bootstrap, "-t", "orders")

    page = visit(f"{klamm.control}/?live=false")

    for reader in both:
        reader.close()
    screenshot(page, "kcat")
    of_a_group = ["delivered up to offset 1, to rdkafka", "committed offset 2"]
    assert progress(page) == [*of_a_group, *of_a_group, "delivered up to offset 1"]
    assert labels(page)["rdkafka"].endswith("group unknown")
    assert "again from" not in "\n".join(story(page))


@pytest.mark.full
def test_a_zombies_duplicate_leads_from_its_input_by_each_delivery_to_each_copy(desk, visit):
    service = shlex.join([sys.executable, str(EXAMPLES / "billing.py"), "wrong"])
    flags = ["--topic=orders:2", f"--input=orders={EXAMPLES / 'orders.txt'}", "--instances=2"]
    flags += ["--fault=delay-request api=TxnOffsetCommit ms=1 then=freeze-client then.zombie=true"]
    flags += ["--compare", "--payloads", "--trace=run.html", "--service", service]
    desk.shell(shlex.join([desk.binary, "run", *flags]), 3)

    page = visit((desk.folder / "run.html").as_uri())

    screenshot(page, "trail")
    links = page.locator("#findings li", has_text="duplicate in invoices").locator("a")
    names = links.all_text_contents()
    assert sorted(name.split()[0] for name in names) == [
        "copy",
        "copy",
        "delivered",
        "delivered",
        "input",
    ]
    place = names[0].split()[1]
    for name, link in zip(names, links.all(), strict=True):
        link.click()
        kind, what, *_ = name.split()
        _, _, actor, happened, told = selected(page)
        if kind == "delivered":
            assert name == f"delivered to {actor}" and place in told
            assert progress(page)[0].endswith(f", to {actor}")
            screenshot(page, "delivery")
        else:
            assert happened.startswith(f"Appends {what} offset")
        assert page.locator("#caption").text_content().startswith(what if kind == "copy" else place)
        expect(page.locator(".cell.focus")).to_have_count(1)
    for partition in ("orders/0", "orders/1"):
        page.select_option("#partition", partition)
        page.locator("#steps").press("End")
        assert list(labels(page))[3:] == ["group billing"]


@pytest.mark.full
def test_it_shows_kills_freezes_and_restarts_by_process(desk, visit):
    service = shlex.join([sys.executable, str(EXAMPLES / "billing.py"), "wrong"])
    flags = ["--topic=orders:2", f"--input=orders={EXAMPLES / 'orders.txt'}", "--instances=2"]
    flags += ["--fault=delay-request api=TxnOffsetCommit ms=1 then=freeze-client then.zombie=true"]
    flags += ["--fault=observe api=EndTxn skip=4 then=crash-client"]
    flags += ["--payloads", "--deny=duplicate", "--identity=invoices=json:item"]
    flags += ["--trace=run.html", "--service", service]
    desk.shell(shlex.join([desk.binary, "run", *flags]), 3)

    page = visit((desk.folder / "run.html").as_uri())

    screenshot(page, "zombie")
    assert re.search(
        r"a duplicate: .* \(from service1/\d \(rdkafka\) as “billing-\d”", selected(page)[3]
    )
    findings = page.locator("#findings").inner_text().replace(service, "")
    without_invoices = re.sub(r'"id": "[\w-]*', "", "\n".join(story(page)) + findings)
    assert not re.search(ID, without_invoices)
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
    klamm = start_klamm("--topic=orders", "--topic=tx-out", "--topic=other-out", "--payloads")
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
