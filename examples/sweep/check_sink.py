"""Fails unless sink.py has stored each order once. klamm cannot see into a database."""

import os
import sqlite3
import sys

database = sqlite3.connect(os.path.join(os.environ["KLAMM_TMP"], "shop.db"))
items = [item.decode() for (item,) in database.execute("SELECT item FROM orders")]
if items != ["apples", "pears"]:
    sys.exit(f"the table holds {items}")
