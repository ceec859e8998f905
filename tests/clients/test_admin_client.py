"""Each method of Java's newest admin client. --real-kafka checks the answers in AdminWalk.txt."""

import pytest

from real_kafka import RealKafka
from toolchains import HERE, NEWEST_KAFKA_CLIENTS, Java

WALK = HERE / "apps" / "AdminWalk.java"
SETTINGS = (
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users=User:ANONYMOUS",
)
NOT_SERVED = (
    *(f"{verb}DelegationToken" for verb in ("create", "renew", "expire", "describe")),
    "describeStreamsGroups",
    "unregisterBroker",
    "updateFeatures",
)
DEPARTURES = dict.fromkeys(NOT_SERVED, "UnsupportedVersionException") | {
    "describeTopics __consumer_offsets": "UnknownTopicOrPartitionException"
}


def answers(text):
    return dict(line.split(": ", 1) for line in text.splitlines())


@pytest.mark.full
def test_the_admin_client_gets_kafkas_answers(request, start_klamm, tmp_path):
    expected = answers(WALK.with_suffix(".txt").read_text())
    if request.config.option.real_kafka:
        cluster = RealKafka(tmp_path, *SETTINGS)
        request.addfinalizer(cluster.stop)
    else:
        cluster = start_klamm("--brokers=1", *(f"--set={setting}" for setting in SETTINGS))
        expected |= DEPARTURES

    assert answers(Java.of(NEWEST_KAFKA_CLIENTS).run(WALK, env=cluster.env)) == expected
