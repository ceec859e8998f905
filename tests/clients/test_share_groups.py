"""Share groups with Java's client. With --real-kafka, all but the last class run on the real broker."""

import json
import time

import pytest

from cluster import PATIENCE, wait_for
from matrix import Client, ClientError, Driver
from toolchains import HERE, KAFKA_CLIENTS, NEWEST_KAFKA_CLIENTS, Java, run
from topics import Topic

LOCK_MS = 2000
SHORT_LOCK = f"share.record.lock.duration.ms={LOCK_MS}"
LONG_LOCK = "share.record.lock.duration.ms=60000"
"""For a second delivery, whose lock must not end while a busy machine holds up the test."""


@pytest.fixture(
    scope="module",
    params=[KAFKA_CLIENTS, pytest.param(NEWEST_KAFKA_CLIENTS, marks=pytest.mark.full)],
    ids=lambda artifact: artifact.rpartition(":")[2],
)
def jvm(request):
    command = Java.of(request.param).command("ShareDriver", HERE / "apps" / "ShareDriver.java")
    driver = Driver(Client("java", lambda: command), bootstrap="")
    yield driver
    driver.stop()


@pytest.fixture
def klamm(start_klamm):
    return start_klamm("--set", "group.share.min.record.lock.duration.ms=1000")


@pytest.fixture
def app(jvm, cluster):
    jvm("connect", cluster.bootstrap)
    yield jvm
    jvm("disconnect")


@pytest.fixture
def queue(app, cluster):
    return Queue(app, Topic(cluster))


class Queue:
    """A topic, and a share group that starts at its first record."""

    def __init__(self, app, topic):
        self.app, self.topic, self.group = app, topic, f"{topic}-workers"
        self.configure("share.auto.offset.reset=earliest")

    def configure(self, *settings):
        self.app("configure", self.group, *settings)

    def put(self, *values):
        """Writes one batch, so that one fetch brings it all."""
        self.topic.produce_batch(values)

    def join(self, name, *settings, mode="explicit"):
        settings = f"share.acknowledgement.mode={mode}", *settings
        self.app("join", name, self.group, self.topic, *settings)
        return Member(self.app, name)

    def wait_for_lag(self, lag):
        def has_it():
            return [row.split(":")[2] for row in self.app("offsets", self.group)] == [str(lag)]

        wait_for(has_it, f"a lag of {lag}")

    def assert_nothing_comes_again(self, member):
        """A record that could come again would come no later than a new one."""
        self.put("last")
        assert member.take() == ["last:1"]
        member.settle(accept=["last"])
        self.wait_for_lag(0)


class Member:
    def __init__(self, app, name):
        self.app, self.name = app, name

    def __call__(self, command, *words):
        return self.app(command, self.name, *words)

    def take(self):
        """The next records, each as VALUE:DELIVERY_COUNT."""
        return wait_for(lambda: self("poll"), f"records for {self.name}")

    def commit(self, **values_by_type):
        """Acknowledges values, and gives the errors of the commit."""
        for kind, values in values_by_type.items():
            self("acknowledge", kind.upper(), *values)
        return self("commit")

    def settle(self, **values_by_type):
        assert self.commit(**values_by_type) == []


def values_of(deliveries):
    return [delivery.partition(":")[0] for delivery in deliveries]


def test_a_poll_accepts_the_records_of_the_last_and_a_close_does_not(queue):
    first = queue.join("first", mode="implicit")
    queue.put("a", "b")
    assert first.take() == ["a:1", "b:1"]
    queue.put("c")
    assert first.take() == ["c:1"]
    first("leave")

    second = queue.join("second", mode="implicit")
    assert second.take() == ["c:2"]
    assert second.commit() == []
    queue.wait_for_lag(0)


def test_only_a_released_record_comes_again(queue):
    worker = queue.join("worker")
    queue.put("good", "later", "bad")
    assert worker.take() == ["good:1", "later:1", "bad:1"]
    worker.settle(accept=["good"], release=["later"], reject=["bad"])

    assert worker.take() == ["later:2"]
    worker.settle(accept=["later"])
    queue.assert_nothing_comes_again(worker)


@pytest.mark.parametrize("limit", [None, pytest.param(2, marks=pytest.mark.full)])
def test_a_record_is_given_up_at_the_limit_of_deliveries(queue, limit):
    if limit:
        queue.configure(f"share.delivery.count.limit={limit}")
    worker = queue.join("worker")
    queue.put("poison")
    for count in range(1, (limit or 5) + 1):
        assert worker.take() == [f"poison:{count}"]
        worker.settle(release=["poison"])

    queue.assert_nothing_comes_again(worker)


def test_a_record_whose_lock_times_out_goes_to_another_member(queue):
    queue.configure(SHORT_LOCK)
    slow = queue.join("slow")
    before_the_lock = time.monotonic()
    queue.put("job")
    assert slow.take() == ["job:1"]
    assert slow("lock") == [str(LOCK_MS)]

    queue.configure(LONG_LOCK)
    other = queue.join("other")
    assert other.take() == ["job:2"]
    assert time.monotonic() - before_the_lock >= LOCK_MS / 1000
    assert slow.commit(accept=["job"]) == ["InvalidRecordStateException"]
    other.settle(accept=["job"])
    queue.wait_for_lag(0)


@pytest.mark.full
def test_a_renewed_lock_outlasts_one_that_was_taken_after_it(queue):
    queue.configure(SHORT_LOCK)
    patient = queue.join("patient")
    queue.put("long")
    assert patient.take() == ["long:1"]

    def renewing(member):
        """Waits for a member's next records."""

        def renew_and_poll():
            patient.settle(renew=["long"])
            assert patient.take() == ["long:1"]
            return member("poll")

        return wait_for(renew_and_poll, f"records for {member.name}")

    queue.put("forgotten")
    assert renewing(queue.join("forgetful")) == ["forgotten:1"]
    other = queue.join("other")
    assert renewing(other) == ["forgotten:2"]

    patient.settle(accept=["long"])
    other.settle(accept=["forgotten"])
    queue.wait_for_lag(0)


def test_two_members_share_one_partition(queue):
    jobs = [f"job-{number}" for number in range(60)]
    queue.put(*jobs)
    limit = "share.acquire.mode=record_limit", "max.poll.records=5"
    members, taken = [queue.join(name, *limit) for name in ("one", "two")], []

    while len(taken) < len(jobs):
        # Both hold records at once, and the later ones are accepted first.
        hands = [(member, member.take()) for member in members]
        for member, hand in reversed(hands):
            assert len(hand) == 5
            member.settle(accept=values_of(hand))
            taken += hand

    assert sorted(taken) == sorted(f"{job}:1" for job in jobs)
    queue.wait_for_lag(0)


@pytest.mark.parametrize(
    ("isolation", "rest"),
    [
        ("read_committed", ["behind:1", "committed:1"]),
        pytest.param(
            "read_uncommitted", ["aborted:1", "behind:1", "committed:1"], marks=pytest.mark.full
        ),
    ],
    ids=["read_committed", "read_uncommitted"],
)
def test_the_groups_isolation_level_decides_on_aborted_records(queue, isolation, rest):
    queue.configure(f"share.isolation.level={isolation}")
    queue.put("before")
    producer = queue.topic.begin_transaction(["aborted"])
    queue.put("behind")
    worker = queue.join("worker", mode="implicit")
    taken = worker.take()
    if isolation == "read_committed":
        assert taken == ["before:1"], "the open transaction holds back the rest"

    producer.abort_transaction(PATIENCE)
    producer.begin_transaction()
    queue.topic.produce(["committed"], producer)
    producer.commit_transaction(PATIENCE)
    while "committed:1" not in taken:
        taken += worker.take()
    assert taken == ["before:1", *rest]


def test_the_admin_client_describes_rewinds_and_deletes_a_group(app, queue):
    group, topic = queue.group, queue.topic
    worker = queue.join("worker")
    queue.put("a", "b", "c")
    assert worker.take() == ["a:1", "b:1", "c:1"]
    worker.settle(accept=["a", "c"], release=["b"])
    queue.wait_for_lag(1)

    assert app("describe", group) == ["Stable", f"worker:{topic}-0"]
    assert f"{group}:Share:share:Stable" in app("list", "share")
    assert group not in values_of(app("list", "consumer") + app("list", "classic"))
    for change in ("alter-offset", group, topic, 0), ("delete-offsets", group, topic):
        with pytest.raises(ClientError, match="GroupNotEmptyException"):
            app(*change)
    with pytest.raises(ClientError, match="GroupNotEmptyException"):
        app("delete", group)

    worker("leave")
    assert app("describe", group) == ["Empty"]
    app("alter-offset", group, topic, 2)
    assert app("offsets", group) == [f"{topic}-0:2:1"]
    worker = queue.join("worker")
    assert worker.take() == ["c:1"]
    worker("leave")

    app("delete-offsets", group, topic)
    assert app("offsets", group) == []
    app("delete", group)
    assert group not in values_of(app("list", "share"))
    with pytest.raises(ClientError, match="GroupIdNotFoundException"):
        app("describe", group)


@pytest.fixture
def holder(queue):
    """A member that holds the record `job`."""
    member = queue.join("holder")
    queue.put("job")
    assert member.take() == ["job:1"]
    return member


def test_an_acknowledgement_whose_reply_is_lost_counts(cluster, queue, holder):
    fault = cluster.fault("drop-response", api="ShareAcknowledge")

    assert holder.commit(accept=["job"]) != []
    assert cluster.hits(fault) == 1
    queue.assert_nothing_comes_again(holder)


def test_a_record_whose_acknowledgement_is_lost_comes_again(cluster, queue, holder):
    fault = cluster.fault("drop-request", api="ShareAcknowledge")

    assert holder.commit(accept=["job"]) != []
    assert cluster.hits(fault) == 1
    assert holder.take() == ["job:2"]
    holder.settle(accept=["job"])
    queue.assert_nothing_comes_again(holder)


def test_a_lost_delivery_counts_as_one(cluster, queue):
    fault = cluster.fault("drop-response", api="ShareFetch", delivery=True)
    worker = queue.join("worker")
    queue.put("job")

    assert worker.take() == ["job:2"]
    assert cluster.hits(fault) == 1
    worker.settle(accept=["job"])
    queue.assert_nothing_comes_again(worker)


class TestWithKlammsControls:
    @pytest.fixture
    def cluster(self, klamm):
        return klamm

    @pytest.mark.full
    def test_a_refused_acknowledgement_leaves_the_record_to_its_lock(self, klamm, queue):
        queue.configure(SHORT_LOCK)
        fault = klamm.fault("error", api="ShareAcknowledge", error="UNKNOWN_SERVER_ERROR")
        worker = queue.join("worker")
        queue.put("job")
        assert worker.take() == ["job:1"]

        assert worker.commit(accept=["job"]) == ["UnknownServerException"]
        assert klamm.hits(fault) == 1
        queue.configure(LONG_LOCK)
        assert worker.take() == ["job:2"]
        worker.settle(accept=["job"])
        queue.assert_nothing_comes_again(worker)

    @pytest.mark.parametrize(
        ("api", "error"),
        [
            ("ShareFetch", "NOT_LEADER_OR_FOLLOWER"),
            pytest.param("ShareFetch", "SHARE_SESSION_NOT_FOUND", marks=pytest.mark.full),
            pytest.param("ShareGroupHeartbeat", "NOT_COORDINATOR", marks=pytest.mark.full),
        ],
    )
    def test_a_member_recovers_from_an_error(self, klamm, queue, api, error):
        fault = klamm.fault("error", api=api, error=error)
        queue.put("job")
        worker = queue.join("worker")

        assert worker.take() == ["job:1"]
        assert klamm.hits(fault) == 1
        worker.settle(accept=["job"])
        queue.assert_nothing_comes_again(worker)

    def test_a_new_leader_knows_what_was_acknowledged_but_not_what_was_held(self, klamm, queue):
        worker = queue.join("worker")
        queue.put("done", "released")
        assert worker.take() == ["done:1", "released:1"]
        worker.settle(accept=["done"], release=["released"])
        assert worker.take() == ["released:2"]

        old = klamm.partition(queue.topic.name)["leader"]
        klamm.do("elect-leader", topic=queue.topic.name, broker=old % 3 + 1)
        assert klamm.partition(queue.topic.name)["leader"] != old

        assert worker.commit(accept=["released"]) == ["UnknownTopicOrPartitionException"]
        # Kafka stores a release, but not the delivery that follows it.
        assert worker.take() == ["released:2"]
        worker.settle(accept=["released"])
        queue.assert_nothing_comes_again(worker)

    def test_klamm_state_shows_the_group_and_its_start_offset(self, klamm_binary, klamm, queue):
        worker = queue.join("worker")
        queue.put("a", "b", "c")
        assert worker.take() == ["a:1", "b:1", "c:1"]
        worker.settle(accept=["a", "c"], release=["b"])

        state = json.loads(run(klamm_binary, "state", "--json", env=klamm.env))
        (group,) = state["groups"]
        assert (group["group"], group["protocol"]) == (queue.group, "share")
        assert [member["client_id"] for member in group["members"]] == ["worker"]
        assert group["offsets"] == [{"topic": queue.topic.name, "partition": 0, "offset": 1}]
