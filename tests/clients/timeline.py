"""Reads the timeline page in Chromium. $KLAMM_SCREENSHOTS names a folder for its pictures."""

import os
from pathlib import Path

from confluent_kafka import Consumer, Producer
from playwright.sync_api import expect

from cluster import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


def producer(klamm, client_id="checkout", **settings):
    settings = {name.replace("_", "."): value for name, value in settings.items()}
    quick = {"reconnect.backoff.ms": 10, "retry.backoff.ms": 10, "log_level": 0}
    return Producer(
        {"bootstrap.servers": klamm.bootstrap, "client.id": client_id} | quick | settings
    )


def consumer(klamm, client_id, group="billing", protocol="classic", assigned=()):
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
    if assigned:
        made.assign(assigned)
    else:
        made.subscribe(["orders"])
    return made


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


def walk(page, key="ArrowDown", only="*"):
    """Each step from the first on, as `selected` gives it, for as long as the key moves on."""
    return page.evaluate(
        """([key, only]) => {
            const press = (key) => document.dispatchEvent(new KeyboardEvent("keydown", { key }));
            const row = () => document.querySelector("[aria-selected=true]");
            const rows = [];
            press("Home");
            for (let last; row().id !== last; press(key)) {
                last = row().id;
                if (row().matches(only)) rows.push([...row().children].map((it) => it.textContent));
            }
            return rows;
        }""",
        [key, only],
    )


def story(page):
    """What happened at each step that is shown, and what its caller was told."""
    return [" | ".join(step[3:]) for step in walk(page)]


def troubles(page):
    return [" | ".join(step[3:]) for step in walk(page, "n")[1:]]


def find(page, words):
    """Goes to the first step that has these words."""
    page.locator("#steps").press("Home")
    page.fill("#search", "")
    page.fill("#search", words)
    page.keyboard.press("Escape")
    assert page.locator("#found").text_content().startswith("1 of"), words
    return selected(page)


def labels(page):
    """Each row of the picture, as its name and its standing."""
    names = page.locator(".label > b").all_text_contents()
    return dict(zip(names, page.locator(".label > span").all_text_contents(), strict=True))


def progress(page):
    return page.locator(".progress").all_text_contents()
