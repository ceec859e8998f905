"""Fails unless each order has one shipment. klamm cannot see into a database."""

import sys
from pathlib import Path

from common import open_database

orders = Path(__file__).with_name("orders.txt").read_text().split()
items = [item for (item,) in open_database().execute("SELECT item FROM shipments")]
if sorted(items) != sorted(orders):
    sys.exit(f"the shipments are {sorted(items)}")
