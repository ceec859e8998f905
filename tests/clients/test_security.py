"""Real clients over TLS and SASL, on further listeners, and in racks."""

import contextlib
import json
import os
import shlex
import socket
import ssl

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from cluster import PATIENCE, wait_for
from matrix import CLIENTS, Driver
from toolchains import make_certificate

SECURE = ("--tls", "--user=alice:secret", "--topic=orders")
LOGIN = {"sasl.mechanism": "PLAIN", "sasl.username": "alice", "sasl.password": "secret"}


def named(*names):
    return pytest.mark.parametrize(
        "client", [c.case() for c in CLIENTS if c.name in names or not names]
    )


@contextlib.contextmanager
def driver(client, klamm):
    started = Driver(client, klamm.bootstrap, klamm.ca)
    try:
        yield started
    finally:
        started.stop()


@named()
def test_every_client_produces_and_consumes_over_sasl_ssl(client, start_klamm):
    klamm = start_klamm(*SECURE, f"--set=sasl.enabled.mechanisms={client.mechanism}")
    # It takes several TLS records.
    values = ["short", "long" * 10_000]
    with driver(client, klamm) as app:
        app.open()
        assert [app.send("orders", value) for value in values] == [(0, 0), (0, 1)]
        assert app.consume("orders", 2) == values


@named("java", "confluent-kafka")
def test_a_client_logs_in_again_on_the_same_connection(client, start_klamm, capfd):
    klamm = start_klamm(*SECURE, "--brokers=1", "--set=connections.max.reauth.ms=3000")
    with driver(client, klamm) as app:
        app.open().send("orders", "first")
        logins = klamm.fault("observe", api="SaslHandshake", times="always")
        connections = klamm.fault("observe", api="ApiVersions", times="always")

        def has_logged_in_again():
            app.send("orders", "more")
            return klamm.hits(logins) > klamm.hits(connections)

        wait_for(has_logged_in_again, "a second login")
        app.send("orders", "last")
    assert "refusing a login" not in capfd.readouterr().err


@named("confluent-kafka")
def test_an_idempotent_producer_outlasts_lost_logins_and_replies(client, start_klamm):
    klamm = start_klamm(*SECURE, "--brokers=1")
    faults = [
        klamm.fault("drop-response", api="SaslAuthenticate", skip=1),
        klamm.fault("error", api="SaslAuthenticate", error="SASL_AUTHENTICATION_FAILED"),
        klamm.fault("drop-response", api="Produce"),
    ]
    with driver(client, klamm) as app:
        assert app.open("idempotent").send("orders", "once") == (0, 0)

    assert [klamm.hits(fault) for fault in faults] == [1, 1, 1]
    assert [record["value"] for record in klamm.records("orders")] == ["once"]


@pytest.mark.parametrize(
    ("flags", "settings", "told", "logged"),
    [
        (
            SECURE,
            {"sasl.password": "guess"},
            "Invalid username or password",
            'password of "alice" is wrong',
        ),
        (SECURE, {"security.protocol": "SSL"}, "", "this port requires SASL"),
        (SECURE, {"security.protocol": "SASL_PLAINTEXT"}, "", "this port speaks TLS"),
        (SECURE, {"ssl.ca.location": ""}, "certificate verify failed", "does not trust"),
        (["--tls"], {}, "not valid in current SASL state", "this port does not speak SASL"),
        ([], {}, "", "this port does not speak TLS"),
    ],
    ids=["password", "no-sasl", "no-tls", "no-ca", "needless-sasl", "needless-tls"],
)
def test_a_wrong_setting_is_explained(start_klamm, capfd, flags, settings, told, logged):
    klamm, errors = start_klamm(*flags), []
    config = {"security.protocol": "SASL_SSL", "ssl.ca.location": klamm.ca} | LOGIN | settings
    config = {name: value for name, value in config.items() if value}
    producer = Producer(
        config | {"bootstrap.servers": klamm.bootstrap, "error_cb": errors.append, "log_level": 0}
    )
    producer.produce("orders", "never")
    log = []

    def is_explained():
        producer.poll(0)
        log.append(capfd.readouterr().err)
        return told in str(errors) and logged in "".join(log)

    wait_for(is_explained, "the explanations")
    assert "guess" not in "".join(log)


def test_own_certificates_on_both_sides(start_klamm, desk, tmp_path, capfd):
    ca, ca_key = make_certificate(tmp_path, "ca")
    leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"]
    server = make_certificate(tmp_path, "server", "-CA", ca, "-CAkey", ca_key, *leaf)
    known = make_certificate(tmp_path, "known", "-CA", ca, "-CAkey", ca_key, *leaf)
    stranger = make_certificate(tmp_path, "stranger", *leaf)
    klamm = start_klamm(
        f"--tls-cert={server[0]}", f"--tls-key={server[1]}", f"--tls-client-ca={ca}"
    )
    assert klamm.ca is None

    config = {
        "bootstrap.servers": klamm.bootstrap,
        "security.protocol": "SSL",
        "ssl.ca.location": ca,
    }
    config |= {"ssl.certificate.location": known[0], "ssl.key.location": known[1]}
    assert len(Producer(config).list_topics(timeout=PATIENCE).brokers) == 3

    host, port = klamm.bootstrap.split(",")[0].split(":")
    for own, why in [(None, "has no certificate"), (stranger, "not signed by --tls-client-ca")]:
        context = ssl.create_default_context(cafile=ca)
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        if own:
            context.load_cert_chain(*own)
        with socket.create_connection((host, port)) as plain, pytest.raises(OSError):
            context.wrap_socket(plain, server_hostname=host)
        wait_for(lambda why=why: why in capfd.readouterr().err, why)

    for cert, key, why in [
        (server[0], known[1], "--tls-key is not the key of"),
        (server[1], server[1], "holds no certificate"),
        (server[0], server[0], "holds no unencrypted key"),
        (tmp_path / "absent", server[1], "cannot read"),
    ]:
        assert why in desk.shell(f"klamm --port 0 --tls-cert {cert} --tls-key {key}", 2).stderr


def test_the_file_of_the_ca_goes_with_the_cluster(start_klamm):
    klamm = start_klamm("--tls")
    assert os.path.exists(klamm.ca)
    klamm.process.terminate()
    klamm.process.wait(PATIENCE)
    assert not os.path.exists(klamm.ca)


SECURITY = f"""
    SECURITY = {{"security.protocol": "SASL_SSL", "ssl.ca.location": os.environ["KLAMM_CA"]}}
    SECURITY |= {LOGIN | {"sasl.password": "open sesame"}}
"""


def test_a_sweep_over_sasl_ssl_finds_the_bug_and_shows_no_password(desk, tmp_path):
    source = SECURITY + '    send(Producer(QUICK | SECURITY), "orders", "apples")'
    flags = ["--tls", "--user", "alice:open sesame", "--user=bob:open sesame too", "--topic=orders"]
    flags += ["--try=response-lost", "--trace=run.html", "--junit=run.xml", "--payloads", "--json"]

    done = desk.klamm(3, "sweep", source, *flags)

    (failure,) = json.loads(done.stdout)["failures"]
    assert failure["reason"].startswith("duplicate in orders")
    saved = [file.read_text() for file in tmp_path.glob("run*")]
    assert len(saved) > 1
    assert not any("sesame" in text for text in [done.stdout, done.stderr, *saved])
    desk.env |= {"PASSWORD_1": "open sesame", "PASSWORD_2": "other"}
    desk.repeat(failure)


@pytest.mark.full
def test_a_service_on_a_further_listener_is_known_by_it(desk, tmp_path):
    (tmp_path / "orders.txt").write_text("apples\n")
    source = """
        inside = {"bootstrap.servers": os.environ["KLAMM_LISTENER_IN_SIDE"]}
        producer, consumer = Producer(SAFE | inside), Consumer(READER | inside)
        consumer.subscribe(["orders"])
        while True:
            for order in read(consumer):
                send(producer, "invoices", order.value())
                consumer.commit(order, asynchronous=False)
    """
    flags = ["--user=alice:secret", "--listener=in-side protocol=PLAINTEXT", "--instances=2"]
    flags += ["--input=orders=orders.txt", "--topic=invoices", "--deny=duplicate"]
    flags += ["--fault=drop-response api=Produce then=crash-client"]
    line = [desk.binary, "run", *flags, "--service", shlex.join(desk.program(source))]

    said = desk.shell(shlex.join(line), 3).stderr

    assert said.count("was killed by crash-client") == 1
    assert "duplicate in invoices" in said


def test_a_consumer_reads_from_the_follower_in_its_rack(start_klamm):
    klamm = start_klamm("--racks=a,b,c", "--topic=orders")
    producer = Producer({"bootstrap.servers": klamm.bootstrap})
    producer.produce("orders", "apples")
    assert producer.flush(PATIENCE) == 0
    assert klamm.partition("orders")["leader"] == 1
    deliveries = [klamm.fault("observe", delivery=True, broker=broker) for broker in (1, 2, 3)]

    consumer = Consumer({"bootstrap.servers": klamm.bootstrap, "group.id": "g", "client.rack": "c"})
    consumer.assign([TopicPartition("orders", 0, 0)])

    assert consumer.poll(PATIENCE).value() == b"apples"
    assert [klamm.hits(rule) for rule in deliveries] == [0, 0, 1]
    consumer.close()


def test_a_client_hears_of_its_throttle_time(start_klamm):
    klamm, heard = start_klamm("--topic=orders", "--fault=throttle api=Produce ms=123"), []
    producer = Producer({"bootstrap.servers": klamm.bootstrap, "throttle_cb": heard.append})
    producer.produce("orders", "apples")

    wait_for(lambda: producer.poll(0.1) is None or heard, "the throttle time")

    assert heard[0].throttle_time == pytest.approx(0.123)
