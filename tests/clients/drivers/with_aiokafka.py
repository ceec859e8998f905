import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from commands import BOOTSTRAP, obey, python_security


class Driver:
    async def open(self, codec, mode, transactional_id):
        self.producer = AIOKafkaProducer(
            bootstrap_servers=BOOTSTRAP,
            compression_type=None if codec == "none" else codec,
            enable_idempotence=mode != "default",
            transactional_id=transactional_id if mode == "transactional" else None,
            **python_security(),
        )
        await self.producer.start()

    async def send(self, topic, key, value):
        sent = await self.producer.send_and_wait(topic, value.encode(), key.encode())
        return sent.partition, sent.offset

    async def begin(self):
        await self.producer.begin_transaction()

    async def commit(self):
        await self.producer.commit_transaction()

    async def abort(self):
        await self.producer.abort_transaction()

    async def consume(self, topic, group, _protocol, count):
        async with AIOKafkaConsumer(
            topic,
            bootstrap_servers=BOOTSTRAP,
            group_id=group,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            **python_security(),
        ) as consumer:
            return [(await consumer.getone()).value.decode() for _ in range(int(count))]


obey(Driver(), asyncio.new_event_loop().run_until_complete)
