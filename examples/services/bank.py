"""`fill` makes the database of relay.py and accounts.py. `check` fails unless its balance is right."""

import sys

from common import open_database

database = open_database()
if sys.argv[1:] == ["fill"]:
    database.executescript("""
        CREATE TABLE outbox (id INTEGER PRIMARY KEY, amount);
        CREATE TABLE booked (name PRIMARY KEY);
        CREATE TABLE account (balance);
        INSERT INTO outbox (amount) VALUES (1), (10), (100);
        INSERT INTO account VALUES (0);
    """)
elif (balance := database.execute("SELECT balance FROM account").fetchone()[0]) != 111:
    sys.exit(f"the balance is {balance}, not 111")
