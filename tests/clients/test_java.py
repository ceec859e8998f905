import contextlib
import os
import subprocess
from collections import Counter

import pytest

from cluster import PATIENCE, wait_for
from matrix import CLIENTS, ClientError, Driver
from toolchains import HERE, ROOT
from topics import Topic


def test_the_lost_reply_example_holds_at_every_step(klamm, java_with_all_of_kafka):
    output = java_with_all_of_kafka.run(ROOT / "examples" / "LostReply.java", env=klamm.env)

    assert output.endswith("retries answered without an append: 1\n")
    assert [r["value"] for r in klamm.records("payments")[10:]] == ["pay alice 10"]


def test_streams_counts_exactly_while_responses_are_lost(klamm, java_with_all_of_kafka, tmp_path):
    lines, counts = Topic(klamm, 2, name="lines"), Topic(klamm, 2, name="counts")
    written = ["count-words-repartition", "count-totals-changelog", "counts"]
    text = ["to be or not to be", "that is the question", "not to be is not the answer"] * 10
    totals = Counter()

    def updates():
        return sorted(f"{word}={n + 1}" for word, total in totals.items() for n in range(total))

    command = java_with_all_of_kafka.command("WordCount", HERE / "apps" / "WordCount.java")
    environment = os.environ | klamm.env
    with subprocess.Popen([*command, tmp_path], stdin=subprocess.PIPE, env=environment) as app:
        for _ in range(3):
            faults = [klamm.fault("drop-response", api="Produce", topic=t) for t in written]
            faults.append(klamm.fault("drop-response", api="EndTxn"))
            lines.produce(text, key=str)
            totals.update(" ".join(text).split())

            wait_for(lambda: len(counts.values()) >= totals.total(), "the counts")
            for fault in faults:
                klamm.get(f"/v1/faults/{fault}", wait_hits=1, timeout_ms=PATIENCE * 1000)
        app.communicate(timeout=PATIENCE)

    assert app.returncode == 0
    assert sorted(counts.values()) == updates()
    assert klamm.trace("duplicate"), "a retry reached the broker"


@pytest.mark.parametrize("version", [1, 2])
def test_a_late_commit_tears_the_next_transaction_only_under_v1(start_klamm, version):
    klamm = start_klamm("--set", f"transaction.version={version}")
    topic, held = Topic(klamm), klamm.fault("hold-request", api="EndTxn")
    [java] = [client for client in CLIENTS if client.name == "java"]
    with contextlib.ExitStack() as running:
        app = Driver(java, klamm.bootstrap)
        running.callback(app.stop)
        app.open("transactional", transactional_id=topic)("begin")
        app.send(topic, "committed")
        app("commit")
        assert klamm.hits(held) == 1

        app("begin")
        app.send(topic, "aborted")
        klamm.do("release", fault=held)
        with pytest.raises(ClientError) if version == 1 else contextlib.nullcontext():
            app("abort")

    assert topic.values() == (["committed", "aborted"] if version == 1 else ["committed"])
