"""What the drivers in Python share: see matrix.py for the commands."""

import os
import ssl
import sys

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
CA, MECHANISM = os.environ.get("KLAMM_CA"), os.environ.get("SASL_MECHANISM")


def python_security():
    """As kafka-python and aiokafka both spell it."""
    if not MECHANISM:
        return {}
    context = ssl.create_default_context(cafile=CA)
    # The default from Python 3.13 on.
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    login = {"sasl_plain_username": "alice", "sasl_plain_password": "secret"}
    return {
        "security_protocol": "SASL_SSL",
        "ssl_context": context,
        "sasl_mechanism": MECHANISM,
    } | login


def librdkafka_security():
    if not MECHANISM:
        return {}
    login = {"sasl.username": "alice", "sasl.password": "secret"}
    if MECHANISM == "OAUTHBEARER":
        login = {
            "enable.sasl.oauthbearer.unsecure.jwt": True,
            "sasl.oauthbearer.config": "principal=alice",
        }
    return {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": CA,
        "sasl.mechanism": MECHANISM,
    } | login


def obey(driver, finish=lambda answer: answer):
    for line in sys.stdin:
        command, *arguments = line.split()
        try:
            answer = finish(getattr(driver, command)(*arguments))
            print("ok", *answer or (), flush=True)
        except Exception as error:  # noqa: BLE001 (the test judges it)
            print("error", repr(error), flush=True)
