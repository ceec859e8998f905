"""Stores a shipment for each order. Between a look and an insert, another instance can do both.

klamm sweep --topic orders:2 --input orders=examples/services/orders.txt --instances 2 \\
    --service 'python examples/services/shipping.py wrong|right' \\
    --output shipments='python examples/services/print_shipments.py'
"""

import time

from common import is_right, open_database, records, subscribe

right = is_right()
database = open_database()
database.execute(
    f"CREATE TABLE IF NOT EXISTS shipments (item {'UNIQUE' if right else ''}, carrier)"
)


def choose_carrier() -> str:
    """Stands for a call to another service."""
    time.sleep(0.05)
    return "post"


consumer = subscribe("shipping", "orders")
for order in records(consumer):
    item = (order.value() or b"").decode()
    if not database.execute("SELECT 1 FROM shipments WHERE item = ?", [item]).fetchall():
        shipment = item, choose_carrier()
        with database:
            database.execute("INSERT OR IGNORE INTO shipments VALUES (?, ?)", shipment)
    consumer.commit(message=order, asynchronous=False)
