"""The quick part of tests/corpus, old releases of a client, and Kafka's own exactly-once programs."""

import json
import sys

import pytest
from bugs import CORPUS, environment, load

from desk import Desk
from toolchains import HERE, cached, run


@pytest.fixture
def sweep(klamm_binary):
    def sweep(status, flags, command):
        words = [klamm_binary, "sweep", "--json", *flags, "--", *command]
        return json.loads(run(*words, env=environment(), status=status))

    return sweep


def test_the_corpus_has_twenty_bugs_of_four_clients_with_their_reports():
    bugs = load()

    assert len(bugs) >= 20
    assert len({bug.name.split("/")[0] for bug in bugs}) == 4
    assert all(bug.report.startswith("https://") for bug in bugs)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("java/abort-without-rewind", "write-fails"),
        ("franz-go/send-past-failure", "write-fails"),
        ("librdkafka/ignored-delivery-reports", "write-fails"),
        ("kafkajs/unawaited-handler", "client-killed-after"),
    ],
)
def test_the_fault_that_convicts_a_wrong_form_acquits_the_right_one(sweep, name, fault):
    (bug,) = load(name)

    wrong = sweep(3, [*bug.sweep, "--fail-fast"], bug.command("wrong"))
    right = sweep(0, [*bug.sweep, f"--try={fault}", "--max-runs=2"], bug.command("right"))

    assert wrong["runs"] <= 10
    assert right["runs"] > right["not_reached"]


@pytest.mark.full
def test_a_kill_loses_the_jobs_of_a_queue_worker_that_accepts_them_first(klamm_binary):
    (bug,) = load("java/accept-before-work")

    def sweep(status, form):
        flags = ["--json", "--fail-fast", "--try=client-killed-before", *bug.sweep]
        words = [klamm_binary, "sweep", *flags, *bug.program(form)]
        return json.loads(run(*words, env=environment(), cwd=CORPUS, status=status))

    reason = sweep(3, "wrong")["failures"][0]["reason"]
    assert reason.startswith("missing in shipments")
    assert 'share group "shipping" acknowledged that input' in reason
    right = sweep(0, "right")
    assert right["runs"] > right["not_reached"]


COPIER = (
    "--broker-list $KAFKA_BOOTSTRAP_SERVERS --input-topic orders --input-partition 0"
    " --output-topic invoices --transactional-id copier --consumer-group copier"
    " --transaction-size 3 --group-mode --use-group-metadata"
)


@pytest.mark.full
@pytest.mark.parametrize(
    ("main", "arguments"),
    [("Tally", "6"), ("org.apache.kafka.tools.TransactionalMessageCopier", COPIER)],
    ids=["streams", "copier"],
)
def test_a_program_of_kafkas_own_is_acquitted(
    request, sweep, java_with_all_of_kafka, main, arguments
):
    command = java_with_all_of_kafka.command(main, HERE / "apps" / "Tally.java")
    extent = ["--crash", "--jobs=auto"] if request.config.option.whole_sweeps else ["--max-runs=2"]
    flags = ["--before=seed", "--topic=invoices", "--topic=tallies", *extent]

    result = sweep(0, flags, ["sh", "-c", f'exec "$@" {arguments}', "sh", *command])

    print(result)
    assert result["runs"] > result["not_reached"] + result["gave_up"]


# The first record goes alone, because a broker checks sequences only once it has stored one.
PIPELINED = """
    producer = Producer({**KAFKA, "enable.idempotence": True, "batch.num.messages": 1})
    failures = []
    for number in range(4):
        for partition in range(%d):
            producer.produce("out", f"{partition}-{number}", partition=partition,
                             on_delivery=lambda error, _: error and failures.append(error))
        if number == 0:
            producer.flush()
    assert producer.flush() == 0 and not failures
"""


@pytest.mark.full
@pytest.mark.parametrize(("version", "status"), [("2.2.0", 3), ("2.3.0", 0)])
def test_an_old_librdkafka_dies_of_a_refusal_with_batches_in_flight(
    klamm_binary, tmp_path, version, status
):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    release = f"confluent-kafka=={version}"
    desk = Desk(klamm_binary, tmp_path)
    desk.env["PYTHONPATH"] = str(
        cached("pip", [release], lambda to: run(*pip, "--target", to, release))
    )

    result = desk.sweep(status, PIPELINED % 1, "--topic=out", "--try=refused", "--jobs=4")

    assert result["runs"] == 8
    assert all("FATAL" in failure["reason"] for failure in result["failures"])


@pytest.mark.full
def test_librdkafka_doubles_a_record_under_two_faults_and_under_neither_alone(
    klamm_binary, tmp_path
):
    flags = ["--topic=out:2", "--try=refused,response-lost", "--depth=2", "--fail-fast", "--jobs=4"]

    failure, *_ = Desk(klamm_binary, tmp_path).sweep(3, PIPELINED % 2, *flags)["failures"]

    assert failure["reason"].startswith("duplicate in out")
    assert "raised its epoch" in failure["reason"]
    assert sorted(words.split()[0] for words in failure["faults"]) == ["drop-response", "error"]
