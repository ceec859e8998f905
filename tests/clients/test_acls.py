"""Real clients under the standard authorizer."""

import shlex
from pathlib import Path

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from cluster import PATIENCE, wait_for
from timeline import find
from toolchains import make_certificate

AUTHORIZER = "--set=authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"
GUARDED = (AUTHORIZER, "--topic=orders")


def write(config):
    """Gives the name of its error, if any."""
    told, producer = [], Producer(config | {"log_level": 0})
    producer.produce("orders", "apples", on_delivery=lambda error, _: told.append(error))
    assert producer.flush(PATIENCE) == 0
    return told[0] and told[0].name()


def test_a_user_may_do_what_it_is_granted_and_reads_the_input(start_klamm, tmp_path):
    (tmp_path / "orders.txt").write_text("pears\n")
    users = ["--user=root:secret", "--user=app:secret", "--set=super.users=User:root"]
    klamm = start_klamm(*GUARDED, *users, f"--input=orders={tmp_path}/orders.txt")
    login = {"bootstrap.servers": klamm.bootstrap, "security.protocol": "SASL_PLAINTEXT"}
    login |= {"sasl.mechanism": "SCRAM-SHA-256", "sasl.password": "secret"}
    admin = AdminClient(login | {"sasl.username": "root"})
    app = login | {"sasl.username": "app"}

    def fields(kind, operation):
        prefix = ("ord", ResourcePatternType.PREFIXED)
        return kind, *prefix, "User:app", "*", operation, AclPermissionType.ALLOW

    def grant(*acl):
        (created,) = admin.create_acls([AclBinding(*fields(*acl))]).values()
        created.result(PATIENCE)

    def read():
        consumer = Consumer(app | {"group.id": "ordering", "auto.offset.reset": "earliest"})
        consumer.subscribe(["orders"])
        message = consumer.poll(PATIENCE)
        consumer.close()
        return message.error().name() if message.error() else message.value()

    assert write(app) == "TOPIC_AUTHORIZATION_FAILED"
    grant(ResourceType.TOPIC, AclOperation.ALL)
    assert write(app | {"enable.idempotence": True}) is None
    assert read() == "GROUP_AUTHORIZATION_FAILED"
    grant(ResourceType.GROUP, AclOperation.READ)
    assert read() == b"pears"

    topics = AclBindingFilter(*fields(ResourceType.TOPIC, AclOperation.ANY))
    granted = [AclBinding(*fields(ResourceType.TOPIC, AclOperation.ALL))]
    assert admin.describe_acls(topics).result(PATIENCE) == granted
    assert admin.delete_acls([topics])[topics].result(PATIENCE) == granted
    assert write(app) == "TOPIC_AUTHORIZATION_FAILED"


def test_a_certificate_names_its_holder_as_java_does(start_klamm, tmp_path, java):
    ca, ca_key = make_certificate(tmp_path, "ca")
    subject = r"/DC=com/C=DE/O=Müller, Söhne \+ <Co>/OU= #1=a;b /UID=7+CN=app/emailAddress=a@b.c"
    options = ["-subj", subject, "-utf8", "-multivalue-rdn"]
    options += ["-CA", ca, "-CAkey", ca_key, "-addext", "basicConstraints=CA:FALSE"]
    cert, key = make_certificate(tmp_path, "app", *options)
    name = java.run(Path(__file__).parent / "apps/Subject.java", cert)
    klamm = start_klamm(*GUARDED, "--tls", f"--tls-client-ca={ca}")
    rule = klamm.fault("observe", api="Metadata", user=name)
    config = {"bootstrap.servers": klamm.bootstrap, "security.protocol": "SSL"}
    config |= {"ssl.ca.location": klamm.ca, "ssl.certificate.location": cert}

    assert write(config | {"ssl.key.location": key}) == "TOPIC_AUTHORIZATION_FAILED"

    assert {it["principal"] for it in klamm.trace("denial")} == {f"User:{name}"}
    assert klamm.hits(rule) == 1


def test_the_timeline_tells_a_denial_as_text(start_klamm, visit):
    klamm = start_klamm(*GUARDED)
    consumer = Consumer({"bootstrap.servers": klamm.bootstrap, "group.id": "<b>g", "log_level": 0})
    consumer.subscribe(["orders"])
    wait_for(lambda: any(it["resource_type"] == "Group" for it in klamm.trace("denial")), "it")
    consumer.close()

    _, _, actor, happened, _ = find(visit(klamm.control), "the Group")

    assert actor == "authorizer"
    assert "no ACL allows User:ANONYMOUS to Describe the Group “<b>g” from 127.0.0.1" in happened


def test_a_sweep_says_that_a_failed_clean_run_was_denied(desk):
    source = 'sys.exit(bool(admin.list_topics("orders").topics["orders"].error))'
    denial = 'denied Metadata: no ACL allows "User:ANONYMOUS" to Describe the Topic "orders".'
    assert denial in desk.klamm(2, "sweep", source, *GUARDED).stderr


def test_a_sweep_goes_on_after_a_denial_only_if_that_is_meant(desk):
    login = """
        LOGIN = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
        LOGIN |= {"sasl.username": "%s", "sasl.password": "secret"}
        admin = AdminClient(KAFKA | LOGIN)
    """
    grant = """
        from confluent_kafka.admin import AclBinding
        acl = AclBinding("topic", "orders", "literal", "User:app", "*", "write", "allow")
        admin.create_acls([acl])[acl].result()
    """
    source = """
        assert admin.list_topics("payroll").topics["payroll"].error
        send(Producer(SAFE | LOGIN), "orders", "apples")
    """
    flags = ["--user=root:secret", "--user=app:secret", "--set=super.users=User:root"]
    flags += ["--before", shlex.join(desk.program(login % "root" + grant, "grant.py"))]
    words = ["sweep", login % "app" + source, *GUARDED, *flags, "--try=response-lost"]

    said = " ".join(desk.klamm(2, *words).stderr.split())

    assert 'denied Metadata: no ACL allows "User:app" to Describe the Topic "payroll".' in said
    assert "2 passed" in desk.klamm(0, *words, "--ignore=payroll").stdout
