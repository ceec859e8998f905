"""Prints what sink.py has stored, one row a line. klamm cannot see into a database."""

import os
import sqlite3

database = sqlite3.connect(os.path.join(os.environ["KLAMM_TMP"], "shop.db"))
for (item,) in database.execute("SELECT item FROM orders"):
    print(item.decode())
