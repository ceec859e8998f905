"""Books the payments of relay.py, which may send one twice. A repeat has its id, but another offset."""

from common import is_right, open_database, records, subscribe

right = is_right()
database = open_database()
consumer = subscribe("accounts", "payments")

for payment in records(consumer):
    name = payment.key() if right else f"{payment.partition()}/{payment.offset()}"
    with database:
        if database.execute("INSERT OR IGNORE INTO booked VALUES (?)", [name]).rowcount:
            database.execute(
                "UPDATE account SET balance = balance + ?", [int(payment.value() or 0)]
            )
    consumer.commit(message=payment, asynchronous=False)
