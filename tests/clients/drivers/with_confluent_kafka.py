from confluent_kafka import Consumer, KafkaException, Producer

from commands import BOOTSTRAP, librdkafka_security, obey

CLUSTER = {"bootstrap.servers": BOOTSTRAP} | librdkafka_security()


class Driver:
    def open(self, codec, mode, transactional_id):
        config = CLUSTER | {"compression.type": codec}
        config["enable.idempotence"] = mode != "default"
        if mode == "transactional":
            config["transactional.id"] = transactional_id
        self.producer = Producer(config)
        if mode == "transactional":
            self.producer.init_transactions()

    def send(self, topic, key, value):
        reports = []
        self.producer.produce(topic, value, key, on_delivery=lambda *report: reports.append(report))
        self.producer.flush()
        [(error, message)] = reports
        if error:
            raise KafkaException(error)
        return message.partition(), message.offset()

    def begin(self):
        self.producer.begin_transaction()

    def commit(self):
        self.producer.commit_transaction()

    def abort(self):
        self.producer.abort_transaction()

    def consume(self, topic, group, protocol, count):
        config = CLUSTER | {"auto.offset.reset": "earliest"}
        consumer = Consumer(config | {"group.id": group, "group.protocol": protocol})
        consumer.subscribe([topic])
        values = [message.value().decode() for message in consumer.consume(int(count))]
        consumer.close()
        return values


obey(Driver())
