"""The timeline of a busy run, and the overview of a sweep."""

import json
import re

import pytest
from playwright.sync_api import expect

from cluster import PATIENCE
from timeline import find, producer, replicas, screenshot, selected, send

pytestmark = pytest.mark.full


def flood(producer, numbers):
    for number in numbers:
        producer.produce("orders", str(number))
    assert producer.flush(PATIENCE) == 0


def test_the_steps_round_a_fault_and_a_finding_outlive_the_cap(start_klamm, visit, tmp_path):
    saved = tmp_path / "busy.html"
    klamm = start_klamm("--topic", "orders", "--trace", saved)
    klamm.fault("error-after-apply", api="Produce", error="UNKNOWN_SERVER_ERROR", skip=4999)
    shop = producer(klamm, batch_num_messages=1, linger_ms=0, retries=0)
    flood(shop, range(10))
    page = visit(klamm.control)
    early = find(page, "Stored at orders/0 offset 7")
    page.uncheck("#live input")
    # No fault is anywhere near this duplicate.
    flood(shop, [*range(10, 20_000), 17, *range(20_001, 50_000)])

    page.check("#live input")

    expect(page.locator("#counts")).to_contain_text("50,000 records")
    assert selected(page) == early
    expect(page.locator("#findings button")).to_have_count(2)
    page.goto("about:blank")
    klamm.stop()
    assert saved.stat().st_size < 5_000_000

    page = visit(saved.as_uri())

    assert selected(page)[3].startswith("Appends orders/0 offset 20000, a duplicate")
    page.locator("#findings li", has_text="unacknowledged").locator("button").click()
    screenshot(page, "long")
    assert selected(page)[3].startswith("Appends orders/0 offset 4999")
    page.keyboard.press("p")
    assert selected(page)[3].startswith("error-after-apply")
    page.keyboard.press("n")
    page.keyboard.press("n")
    assert selected(page)[3:] == [
        "orders/0 offset 4999 is in the log, and committed",
        "✕ Produce: UNKNOWN_SERVER_ERROR for orders/0",
    ]
    assert replicas(page)[3][-2:] == ["4998 committed", "4999 committed"]
    assert re.fullmatch(r"[\d,]+ routine steps left out", find(page, "left out")[3])
    page.keyboard.press("End")
    assert selected(page)[4] == "✓ Stored at orders/0 offset 49999"
    assert page.locator("body *").count() < 1000


def test_a_retried_batch_is_one_finding_and_counts_all_its_records(start_klamm, visit):
    klamm = start_klamm("--topic", "orders", "--payloads")
    klamm.fault("drop-response", api="Produce", times=2, skip=1)
    shop = producer(klamm, linger_ms=60_000, batch_num_messages=1962)
    send(shop, "so that it knows the topic")
    flood(shop, range(1962))

    page = visit(klamm.control)

    [duplicate] = [it for it in klamm.get("/v1/report")["findings"] if it["kind"] == "duplicate"]
    assert duplicate["count"] == 2 * 1962
    words = "offsets 1 to 1962, 1963 to 3924 and 3925 to 5886 are copies of the same 1962 records"
    expect(page.locator("#findings li", has_text=words)).to_have_count(1)
    assert "offsets 1963–3924, with a duplicate: “0”, “1”, “2” and 1,959 more" in selected(page)[3]


def test_a_sweep_has_an_overview_that_leads_to_each_failure(desk, visit):
    source = """
        send(Producer(SAFE), "safe", "a")
        send(Producer(QUICK), "out", "a", "b")
    """
    flags = ["--json", "--try=request-lost,response-lost", "--jobs=2", "--trace=a #1?<.html"]
    result = json.loads(desk.klamm(3, "sweep", source, *flags).stdout)
    assert result["overview"] == "a #1?<-overview.html"
    visit.places.append(desk.folder.as_uri())

    page = visit((desk.folder / result["overview"]).as_uri())

    screenshot(page, "overview")
    expect(page.locator("#verdict")).to_contain_text("Failed")
    expect(page.locator("#outputs")).to_contain_text("YES: 1 of 2, when a reply is lost")
    assert page.locator("th[scope=col]").all_text_contents() == ["request lost", "response lost"]
    grid = page.locator("tr:has(th[scope=row])").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )
    assert [row for row in grid if row[0].startswith("Produce")] == [
        ["Produce out/0 #1", "✓", "✕"],
        ["Produce out/0 #2", "✓", "✕"],
        ["Produce safe/0 #1", "✓", "✓"],
    ]
    colours = page.locator("td .run").evaluate_all(
        "runs => runs.map(run => getComputedStyle(run).backgroundColor)"
    )
    assert (len(colours), len(set(colours))) == (result["runs"], 2)
    for index, failure in enumerate(result["failures"]):
        page.locator(f'td a[href][title^="{failure["fault"]}:"]').click()
        expect(page.locator("#findings li").first).to_contain_text(failure["faults"][0])
        page.go_back()
        expect(page.locator("#failures a").nth(index)).to_have_text(failure["fault"])
    page.click("text=the run without faults")
    expect(page.locator("#findings li").first).to_contain_text("with no fault")
