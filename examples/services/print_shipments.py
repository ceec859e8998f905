"""Prints what shipping.py has stored, one row a line. klamm cannot see into a database."""

from common import open_database

for row in open_database().execute("SELECT item, carrier FROM shipments"):
    print(*row)
