"""The timeline: its short stories, and its everyday use."""

import os
import re
import signal

import pytest
from playwright.sync_api import expect

from cluster import PATIENCE, wait_for
from timeline import (
    find,
    labels,
    marks,
    producer,
    replicas,
    screenshot,
    selected,
    send,
    story,
    troubles,
)
from toolchains import debian_program, run

ORDERS = {"topic": "orders", "partition": 0}


@pytest.fixture
def klamm(start_klamm):
    return start_klamm("--topic", "orders", "--payloads")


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
    assert list(labels(page).values()) == [
        "leader",
        "paused, still in the ISR",
        "paused, out of sync",
    ]
    screenshot(page, "unreplicated")

    page.keyboard.press("n")
    page.keyboard.press("n")
    assert "appends nothing" in selected(page)[3]
    page.keyboard.press("ArrowDown")
    assert selected(page)[4] == "✓ Stored at orders/0 offset 1"


@pytest.mark.full
def test_transactions_filters_and_news_on_a_live_page(klamm, visit):
    page = visit(klamm.control)
    expect(page.locator("#welcome")).to_be_visible()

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

    steps = "\n".join(story(page))
    assert "Releases the last stable offset of orders/0, which “billing” held at 2" in steps
    assert "; “billing” holds the last stable offset at 4" in steps
    assert "(from billing as “billing”, sequence 0)" in steps
    assert not re.search(r"producer (id )?\d", steps + page.locator("#findings").text_content())
    assert [step.split(" (")[0] for step in troubles(page)] == [
        "Transaction “billing” is decided: abort",
        "Appends orders/0 offset 4: “c”",
    ]

    page.select_option("#client", "checkout")
    page.select_option("#topic", "audit")
    page.uncheck("#routine")
    steps = page.locator("#rows .row:not(.cause)").all_text_contents()
    assert any("elsewhere" in step for step in steps)
    assert all("audit/0" in step and "follower" not in step for step in steps)
    page.select_option("#client", "billing")
    expect(page.locator("#rows .row:not(.cause)")).to_have_count(0)

    page.locator("#findings button").click()
    assert "offset 4: “c”" in selected(page)[3]
    assert "“a”" in find(page, ': "a"')[3]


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
    expect(page.locator(".logs .diverged")).to_contain_text(markup[:20])
    assert shown in find(page, "orders/0 offset 1:")[3]
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("#live")).to_be_hidden()


@pytest.mark.full
def test_an_election_says_from_where_two_logs_differ(start_klamm, visit):
    klamm = start_klamm("--topic=orders", "--topic=other", "--set=min.insync.replicas=1")
    checkout = producer(klamm, acks=1)
    send(checkout, "shared")
    klamm.do("set-isr", isr=[1], **ORDERS)
    klamm.do("pause-follower", broker=1, **ORDERS)
    send(checkout, "first on 1", "second on 1")
    klamm.do("elect-leader", broker=2, unclean=True, **ORDERS)
    send(checkout, "first on 2", "second on 2", "third on 2")
    klamm.do("elect-leader", broker=1, unclean=True, **ORDERS)

    page = visit(klamm.control + "#partition=other/0")

    assert "orders/0, without offsets 1–2 (" in find(page, "Broker 2 now leads")[3]
    page.locator("#findings button").click()
    _, _, _, happened, _ = selected(page)
    assert "without offsets 1–3, but with its own offsets 1–2 from before (" in happened
    assert replicas(page)[2] == ["0 committed", "1 diverged", "2 diverged", "3 diverged"]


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


@pytest.mark.full
def test_the_empty_page_says_what_to_try_and_that_works(start_klamm, visit, desk):
    klamm = start_klamm()
    debian_program("kcat")

    page = visit(klamm.control)

    screenshot(page, "empty")
    for part in ["#findings", "main", "footer"]:
        expect(page.locator(part)).to_be_hidden()
    address, *commands = page.locator("#welcome pre").all_text_contents()
    assert address == f"bootstrap.servers={klamm.bootstrap}"
    for command in commands:
        desk.shell(command, 0)
    expect(page.locator("#findings")).to_contain_text("duplicate")
    expect(page.locator("#welcome")).to_be_hidden()
    expect(page.locator("#rows .row").first).to_be_visible()


@pytest.mark.full
def test_what_consumers_can_read_leaves_out_aborted_records_and_needs_a_leader(klamm, visit):
    billing = producer(klamm, "billing", transactional_id="billing")
    billing.init_transactions(PATIENCE)
    billing.begin_transaction()
    send(billing, "void")
    billing.abort_transaction(PATIENCE)
    send(producer(klamm), "kept")
    klamm.do("stop-broker", broker=1, failover=False)
    for broker in (2, 3, 1):
        klamm.do("stop-broker", broker=broker)

    page = visit(klamm.control)

    only_uncommitted = "with read_uncommitted up to offset 0"
    held = "since “billing” holds the last stable offset at 0"
    for step, readable in {
        "stored at orders/0 offset 0": f"with read_committed nothing, {held}; {only_uncommitted}",
        "releases the last stable offset": f"with read_committed nothing; {only_uncommitted}",
        "stored at orders/0 offset 2": "up to offset 2",
        "stop-broker broker=1": "nothing from its leader, broker 1, which is stopped",
        "orders/0 has no leader": "nothing, since it has no leader",
    }.items():
        find(page, step)
        expect(page.locator("#readable")).to_have_text(f"orders/0: {readable}")


@pytest.mark.full
def test_news_takes_nothing_away_from_the_reader(klamm, visit):
    billing = producer(klamm, "billing", transactional_id="billing")
    billing.init_transactions(PATIENCE)
    billing.begin_transaction()
    send(billing, "open")
    checkout = producer(klamm)
    send(checkout, "elsewhere", topic="audit")
    send(checkout, *"aabbccddeeff")
    page = visit(klamm.control)
    find(page, "orders/0 offset 9")
    page.select_option("#partition", "audit/0")
    page.locator("#findings button").nth(1).focus()
    view = """() => ({
        focus: document.activeElement.textContent,
        text: String(getSelection()),
        step: document.querySelector("#steps").getAttribute("aria-activedescendant"),
        caption: document.querySelector("#caption").textContent,
        scrolled: ["#steps", "#findings"].map((id) => document.querySelector(id).scrollTop),
    })"""
    page.evaluate("document.querySelector('#steps').scrollTop -= 40")
    page.evaluate("document.querySelector('#findings').scrollTop = 30")

    records = 14
    for place in ["#findings li:nth-child(2) span", "[aria-selected=true] :nth-child(4)", "#knows"]:
        page.evaluate("it => getSelection().selectAllChildren(document.querySelector(it))", place)
        before = page.evaluate(view)
        assert before["text"] and before["focus"].startswith("step") and all(before["scrolled"])
        assert before["caption"].startswith("audit/0")
        send(checkout, "f")
        records += 1
        expect(page.locator("#counts")).to_contain_text(f"{records} records")
        assert page.evaluate(view) == before

    page.click("#follow")
    page.evaluate("getSelection().empty()")
    send(checkout, "newest")
    expect(page.locator("[aria-selected=true]")).to_contain_text(f"orders/0 offset {records - 1}")
    expect(page.locator("#caption")).to_contain_text("audit/0")


@pytest.mark.full
def test_a_page_says_that_it_waits_and_is_current_soon_after_a_stall(klamm, visit):
    checkout = producer(klamm)
    send(checkout, "before")
    clock = visit.page.clock
    clock.install(time=0)
    page = visit(klamm.control)
    clock.pause_at(60)

    def ask_within(seconds):
        """Lets the page's timers run, once it has set that for its next request."""
        wait_for(lambda: page.evaluate("window.isIdle"), "the page's last answer")
        page.evaluate("window.isIdle = false")
        with page.expect_request("**/v1/trace?*"):
            clock.run_for(seconds * 1000)

    page.evaluate(
        """() => {
            const later = setTimeout;
            window.setTimeout = (work, ...rest) => ((window.isIdle ||= work.name === "poll"), later(work, ...rest));
        }"""
    )
    wait_for(lambda: clock.run_for(100) or page.evaluate("window.isIdle"), "a poll")
    os.kill(klamm.process.pid, signal.SIGSTOP)
    try:
        ask_within(4)
        clock.run_for(12_000)
        expect(page.locator("#live")).to_contain_text("waiting for the cluster")
    finally:
        os.kill(klamm.process.pid, signal.SIGCONT)
    wait_for(lambda: page.evaluate("window.isIdle"), "the answer")
    send(checkout, "after")
    ask_within(4)
    expect(page.locator("#counts")).to_contain_text("2 records")
    expect(page.locator("#live")).to_contain_text("live")


@pytest.mark.full
def test_it_fits_any_window_and_shows_the_focus(start_klamm, visit):
    klamm = start_klamm("--brokers", "5", "--topic", "orders:1:5", "--payloads")
    klamm.fault("drop-response", api="Produce")
    send(producer(klamm, "pricing"), "x" * 100, "y")
    page = visit(klamm.control)
    is_cut = "it => it.scrollHeight > it.clientHeight"

    for width in (1200, 899, 600, 360):
        page.set_viewport_size({"width": width, "height": 724})
        find(page, "offset 2:")
        screenshot(page, f"width-{width}")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert len(replicas(page)) == 5
        assert not page.locator("#picture").evaluate(is_cut)
        frame, focus = (page.locator(it).bounding_box() for it in ("#picture", ".cell.focus"))
        assert frame["x"] <= focus["x"] <= frame["x"] + frame["width"] - focus["width"]
        find(page, "xxxx")
        assert page.locator("[aria-selected=true] > :nth-child(4)").evaluate(
            """cell => {
                const [range, words] = [new Range(), "orders/0 offset 0"];
                range.setStart(cell.firstChild, 0);
                range.setEnd(cell.firstChild, cell.textContent.indexOf(words) + words.length);
                return range.getBoundingClientRect().right <= cell.getBoundingClientRect().right;
            }"""
        )

    page.focus("#routine")
    page.keyboard.press("Tab")
    expect(page.locator("#steps")).to_be_focused()
    expect(page.locator("#steps")).to_have_css("outline-style", "solid")
    page.keyboard.press("End")
    page.locator("#client").press("p")
    expect(page.locator("#client")).to_have_value("")
    assert "a duplicate" in selected(page)[3]


@pytest.mark.full
def test_a_live_page_goes_on_following_when_its_window_changes(klamm, visit):
    checkout = producer(klamm)
    send(checkout, *map(str, range(10)))
    page = visit(klamm.control)

    page.set_viewport_size({"width": 700, "height": 724})
    send(checkout, "one more")

    expect(page.locator("[aria-selected=true]")).to_contain_text("Stored at orders/0 offset 10")


@pytest.mark.parametrize("is_reloaded", [False, pytest.param(True, marks=pytest.mark.full)])
def test_nothing_stays_of_an_earlier_cluster_on_the_same_ports(start_klamm, visit, is_reloaded):
    first = start_klamm("--topic=old", "--payloads")
    rule = first.fault("drop-response", api="Produce")
    send(producer(first), "stale", topic="old")
    assert first.hits(rule) == 1
    page = visit(first.control)
    page.select_option("#topic", "old")
    find(page, "stale")
    expect(page).to_have_url(re.compile("topic=old&search=stale"))
    # So that its next look finds more steps than it has, and no closed port.
    page.uncheck("#live input")
    first.stop()
    port = first.control.rpartition(":")[2]
    second = start_klamm("--topic=new", "--payloads", f"--control-port={port}")
    send(producer(second), *"abcdefgh", topic="new")

    if is_reloaded:
        page.reload()
    else:
        page.check("#live input")

    expect(page.locator("[aria-selected=true]")).to_contain_text("Stored at new/0 offset 7")
    assert page.url == f"{first.control}/"
    assert not re.search("old/0|stale|drop-response", "\n".join(story(page)))
    assert page.locator("#topic option").all_text_contents() == ["all", "new"]
    expect(page.locator("#search")).to_have_value("")


@pytest.mark.full
def test_records_read_as_they_were_written(klamm, visit):
    hindi, thai = "नमस्ते", "สวัสดีครับ"
    checkout = producer(klamm)
    send(checkout, hindi, hindi, thai * 5, thai * 5)
    for value in (None, "null", "tombstone"):
        checkout.produce("orders", value, "k")
        checkout.flush(PATIENCE)

    page = visit(klamm.control)

    for text in (page.locator("#findings").text_content(), klamm.get("/v1/report")["text"]):
        assert hindi in text and thai in text and "\\" not in text
    shown = [find(page, f"offset {offset}:")[3].split(": ")[1] for offset in (4, 5, 6)]
    assert [text.split(" (")[0] for text in shown] == [
        "“k” = tombstone",
        "“k” = “null”",
        "“k” = “tombstone”",
    ]
