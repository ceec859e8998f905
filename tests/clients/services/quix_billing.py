"""quix_billing.py exactly-once|at-least-once: writes an invoice for each order."""

import os
import sys
from pathlib import Path

from quixstreams import Application

app = Application(
    broker_address=os.environ["KAFKA_BOOTSTRAP_SERVERS"],
    consumer_group="billing",
    auto_offset_reset="earliest",
    processing_guarantee=sys.argv[1],
    # The default is in the working directory.
    state_dir=Path(os.environ["KLAMM_TMP"], f"quix-{os.environ['KLAMM_INSTANCE']}"),
)
orders = app.topic("orders", key_deserializer="str", value_deserializer="str")
invoices = app.topic("invoices", key_serializer="str", value_serializer="str")
app.dataframe(orders).apply(lambda order: f"invoice for {order}").to_topic(invoices)

if __name__ == "__main__":
    app.run()
