"""Sweeps and the timeline of queue workers, with librdkafka's share consumer."""

import json
import shlex

import pytest
from confluent_kafka import AcknowledgeType, ShareConsumer

from cluster import PATIENCE, wait_for
from timeline import producer, send, story, troubles

full = pytest.mark.full

# It acknowledges with its next poll, and gives each job to `work`.
WORKER = """
    import os, pathlib
    from confluent_kafka import ShareConsumer

    consumer = ShareConsumer({**KAFKA, "group.id": "workers"})
    producer = Producer(SAFE)

    def write(job):
        errors = []
        producer.produce("done", job.value(), key="k", on_delivery=lambda error, _: errors.append(error))
        producer.flush()
        assert errors == [None]

    %s

    consumer.subscribe(["jobs"])
    while True:
        for job in consumer.poll(0.1):
            if not job.error():
                work(job)
"""
CAREFUL = WORKER % "work = write"
HASTY = WORKER % "def work(job): consumer.commit_sync(); write(job)"
# As a worker for an ordinary group may, it takes an offset below the highest for a repeat.
COUNTING = (
    WORKER
    % """def work(job):
        mark = pathlib.Path(os.environ["KLAMM_TMP"], f"highest-{job.partition()}")
        if job.offset() > int(mark.exists() and mark.read_text() or -1):
            write(job)
            mark.write_text(str(job.offset()))"""
)
# Its transactions leave markers among the jobs.
CLERK = """
    from confluent_kafka import Consumer

    consumer = Consumer({**KAFKA, "group.id": "clerks", "auto.offset.reset": "earliest", "enable.auto.commit": False})
    producer = Producer({**KAFKA, "transactional.id": "clerk"})
    producer.init_transactions()
    consumer.subscribe(["orders"])
    while True:
        if (order := consumer.poll(0.1)) and not order.error():
            producer.begin_transaction()
            producer.produce("jobs", order.value(), key="k")
            producer.commit_transaction()
            consumer.commit(asynchronous=False)
"""
# It files a job whose write has failed only after the next.
FILER = """
    from confluent_kafka import Consumer

    consumer = Consumer({**KAFKA, "group.id": "filers", "auto.offset.reset": "earliest"})
    producer, failed = Producer(SAFE), []

    def file(value):
        producer.produce("filed", value, key="k", on_delivery=lambda error, _: error and failed.append(value))
        producer.flush()

    consumer.subscribe(["jobs"])
    while True:
        if (job := consumer.poll(0.1)) and not job.error():
            for value in [job.value(), *(failed.pop() for _ in list(failed))]:
                file(value)
"""
FRAGILE = WORKER % "def work(job): job.value().decode(); write(job)"


def sweep(desk, status, source, *flags, topic="jobs"):
    (desk.folder / "jobs.txt").write_text("".join(f"job-{n}\n" for n in range(6)))
    words = ["sweep", "--json", "--jobs=3", "--topic=done", f"--input={topic}=jobs.txt", *flags]
    words += ["--service", shlex.join(desk.program(source))]
    return json.loads(desk.shell(shlex.join([desk.binary, *words]), status).stdout)


def test_an_acknowledgement_in_a_fetch_is_a_point_at_which_a_kill_doubles_a_job(desk):
    only = "--only=ShareAcknowledge #1, client killed before"

    (failure,) = sweep(desk, 3, CAREFUL, only)["failures"]

    assert "duplicate" in failure["reason"]


@full
def test_a_worker_that_acknowledges_first_loses_a_job_and_a_careful_one_none(desk):
    flags = ["--promise=at-least-once", "--try=client-killed-before,request-lost,member-evicted"]

    right = sweep(desk, 0, CAREFUL, *flags, "--instances=2")
    wrong = sweep(desk, 3, HASTY, *flags, "--fail-fast")

    assert right["runs"] > right["not_reached"]
    assert 'share group "workers" acknowledged that input' in json.dumps(wrong).replace('\\"', '"')


@full
def test_a_job_that_kills_its_worker_is_dropped_at_the_limit_and_the_others_are_done(desk):
    result = sweep(desk, 0, FRAGILE, "--promise=at-least-once", "--try=tombstone")

    assert result["runs"] == 1 > result["not_reached"]


@full
def test_a_zombie_s_jobs_are_overtaken_which_convicts_a_worker_that_counts_on_offsets(desk):
    flags = ["--promise=at-least-once", "--try=zombie", "--instances=2"]
    # No run may wait for a lock to time out.
    flags += [f"--set=group.share.{it}record.lock.duration.ms=3600000" for it in ("", "max.")]

    wrong = sweep(desk, 3, COUNTING, *flags, "--only=Delivery jobs #1, client frozen before")
    right = sweep(desk, 0, CAREFUL, *flags)

    assert "missing" in wrong["failures"][0]["reason"]
    assert right["runs"] > right["not_reached"]


def test_a_run_ends_though_no_worker_acknowledges_a_transaction_s_marker(desk):
    clerk = shlex.join(desk.program(CLERK, "clerk.py"))
    flags = ["--topic=jobs", "--service", clerk, "--only=ShareAcknowledge #1, request lost"]

    result = sweep(desk, 0, CAREFUL, "--promise=at-least-once", *flags, topic="orders")

    assert result["runs"] == 1 > result["not_reached"]


def test_a_group_with_a_new_name_at_each_start_gets_no_verdict(desk):
    worker = shlex.join(desk.program(CAREFUL.replace('"workers"', 'f"workers-{os.getpid()}"')))
    (desk.folder / "jobs.txt").write_text("job\n")
    words = ["sweep", "--topic=done", "--input=jobs=jobs.txt", "--service", worker]

    said = desk.shell(shlex.join([desk.binary, *words]), 2).stderr

    assert "has another name in the next run" in " ".join(said.split())


def test_a_reordering_consumer_beside_a_worker_needs_a_word_on_order(desk):
    filer = shlex.join(desk.program(FILER, "filer.py"))
    flags = ["--topic=filed", "--service", filer, "--only=Produce filed/0 #1, write fails"]

    open_ = sweep(desk, 2, CAREFUL, *flags)
    wrong = sweep(desk, 3, CAREFUL, *flags, "--promise=filed=exactly-once,ordered")

    assert "add ,ordered or ,unordered" in json.dumps(open_)
    assert wrong["failures"][0]["reason"].startswith("reordered in filed")


def test_the_timeline_tells_how_each_lock_ends(start_klamm, visit, tmp_path):
    (tmp_path / "jobs.txt").write_text("first\n")
    klamm = start_klamm(
        f"--input=jobs={tmp_path}/jobs.txt", "--set=group.share.delivery.count.limit=2"
    )
    settings = {
        "group.id": "workers",
        "client.id": "worker",
        "share.acknowledgement.mode": "explicit",
    }
    worker = ShareConsumer({"bootstrap.servers": klamm.bootstrap} | settings)
    worker.subscribe(["jobs"])

    def answer(how):
        (job,) = wait_for(lambda: list(worker.poll(0.1)), "a job")
        worker.acknowledge(job, how)
        worker.commit_sync(PATIENCE)

    answer(AcknowledgeType.RELEASE)
    answer(AcknowledgeType.RELEASE)
    send(producer(klamm), "second", topic="jobs")
    answer(AcknowledgeType.ACCEPT)
    worker.close()
    page = visit(klamm.control)

    steps = "\n".join(story(page))
    assert "worker releases jobs/0 offset 0 (delivery 1)" in steps
    assert "✓ Given jobs/0 offset 1" in steps
    assert "worker accepts jobs/0 offset 1 (delivery 1)" in steps
    assert troubles(page) == [
        "worker releases jobs/0 offset 0, which group “workers” drops at its limit of deliveries (delivery 2) | "
    ]
