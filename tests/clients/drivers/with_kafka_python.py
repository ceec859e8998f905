from itertools import islice

from kafka import KafkaConsumer, KafkaProducer

from commands import BOOTSTRAP, obey, python_security


class Driver:
    def open(self, codec, mode, transactional_id):
        self.producer = KafkaProducer(
            bootstrap_servers=BOOTSTRAP.split(","),
            compression_type=None if codec == "none" else codec,
            transactional_id=transactional_id if mode == "transactional" else None,
            **python_security(),
        )
        if mode == "transactional":
            self.producer.init_transactions()

    def send(self, topic, key, value):
        sent = self.producer.send(topic, value.encode(), key.encode()).get()
        return sent.partition, sent.offset

    def begin(self):
        self.producer.begin_transaction()

    def commit(self):
        self.producer.commit_transaction()

    def abort(self):
        self.producer.abort_transaction()

    def consume(self, topic, group, _protocol, count):
        consumer = KafkaConsumer(
            topic,
            bootstrap_servers=BOOTSTRAP.split(","),
            group_id=group,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            **python_security(),
        )
        values = [record.value.decode() for record in islice(consumer, int(count))]
        consumer.close()
        return values


obey(Driver())
