"""Reads the timeline page in Chromium. $KLAMM_SCREENSHOTS names a folder for its pictures."""

import os
from pathlib import Path

from confluent_kafka import Producer
from playwright.sync_api import expect

from cluster import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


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


def walk(page, key="ArrowDown"):
    """Each step from the first on, as `selected` gives it, for as long as the key moves on."""
    return page.evaluate(
        """key => {
            const press = (key) => document.dispatchEvent(new KeyboardEvent("keydown", { key }));
            const row = () => [...document.querySelectorAll("[aria-selected=true] > span")].map((it) => it.textContent);
            press("Home");
            const rows = [row()];
            for (press(key); row()[0] !== rows.at(-1)[0]; press(key)) rows.push(row());
            return rows;
        }""",
        key,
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
