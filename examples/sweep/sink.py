"""Copies orders into SQLite. If it dies after an insert and before its offset, the row comes twice.

klamm sweep --crash --before 'python examples/sweep/place_orders.py' \\
    --output rows='python examples/sweep/print_sink.py' -- python examples/sweep/sink.py wrong|right
"""

import os
import sqlite3

from confluent_kafka import Consumer, TopicPartition
from settings import READER, RIGHT, until_the_end

database = sqlite3.connect(os.path.join(os.environ["KLAMM_TMP"], "shop.db"))
database.execute("CREATE TABLE IF NOT EXISTS orders (item)")
database.execute("CREATE TABLE IF NOT EXISTS progress (part PRIMARY KEY, next)")


def resume(consumer: Consumer, partitions: list[TopicPartition]) -> None:
    stored = dict(database.execute("SELECT part, next FROM progress"))
    for partition in partitions:
        partition.offset = stored.get(partition.partition, 0)
    consumer.assign(partitions)


consumer = Consumer({**READER, "group.id": "shop"})
if RIGHT:
    consumer.subscribe(["orders"], on_assign=resume)
else:
    consumer.subscribe(["orders"])

for order in until_the_end(consumer):
    with database:
        database.execute("INSERT INTO orders VALUES (?)", [order.value()])
        if RIGHT:
            progress = order.partition(), (order.offset() or 0) + 1
            database.execute("REPLACE INTO progress VALUES (?, ?)", progress)
    # The right form never reads this offset; it commits so that its lag can be watched.
    consumer.commit(message=order, asynchronous=False)
consumer.close()
