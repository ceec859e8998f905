"""What the drivers in Python share: see matrix.py for the commands."""

import os
import sys

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"]


def obey(driver, finish=lambda answer: answer):
    for line in sys.stdin:
        command, *arguments = line.split()
        try:
            answer = finish(getattr(driver, command)(*arguments))
            print("ok", *answer or (), flush=True)
        except Exception as error:  # noqa: BLE001 (the test judges it)
            print("error", repr(error), flush=True)
