"""Stores an invoice in PostgreSQL for each order. The wrong form only logs an INSERT that fails.

It needs `pip install psycopg`, and a server that `psql` can reach on localhost.

klamm sweep --config examples/services/invoices.toml
"""

import os

import psycopg
from common import is_right, records, subscribe

right = is_right()
INSERT = "INSERT INTO invoices (item) VALUES (%s) ON CONFLICT (item) DO NOTHING"

database = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
consumer = subscribe("invoices", "orders")
for order in records(consumer):
    try:
        database.execute(INSERT, [(order.value() or b"").decode()])
    except psycopg.Error as error:
        if right:
            raise
        print("could not store the invoice:", error)
        database = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
    consumer.commit(message=order, asynchronous=False)
