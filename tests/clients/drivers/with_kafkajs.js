// The driver of kafkajs: see matrix.py for the commands.
const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { Kafka, CompressionTypes, Partitioners } = require("kafkajs");

const { KLAMM_CA, SASL_MECHANISM } = process.env;
const security = SASL_MECHANISM && {
  ssl: { ca: readFileSync(KLAMM_CA) },
  sasl: { mechanism: SASL_MECHANISM, username: "alice", password: "secret" },
};
const kafka = new Kafka({
  ...security,
  brokers: process.env.KAFKA_BOOTSTRAP_SERVERS.split(","),
  logCreator: () => (entry) => console.error(entry.log),
});
let producer, sender, compression;

const commands = {
  async open(codec, mode, transactionalId) {
    compression = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[codec];
    sender = producer = kafka.producer({
      createPartitioner: Partitioners.DefaultPartitioner,
      idempotent: mode !== "default",
      transactionalId: mode === "transactional" ? transactionalId : undefined,
    });
    await producer.connect();
  },
  async send(topic, key, value) {
    const [sent] = await sender.send({ topic, compression, messages: [{ key, value }] });
    return [sent.partition, sent.baseOffset];
  },
  async begin() {
    sender = await producer.transaction();
  },
  commit: () => sender.commit(),
  abort: () => sender.abort(),
  async consume(topic, groupId, _protocol, count) {
    const consumer = kafka.consumer({ groupId });
    await consumer.connect();
    await consumer.subscribe({ topic, fromBeginning: true });
    const values = [];
    await new Promise((done) =>
      consumer.run({
        async eachMessage({ message }) {
          if (values.push(message.value) >= count) done();
        },
      }),
    );
    await consumer.disconnect();
    return values;
  },
};

(async () => {
  for await (const line of createInterface({ input: process.stdin })) {
    const [command, ...words] = line.split(" ");
    await commands[command](...words).then(
      (answer) => console.log("ok", (answer ?? []).join(" ")),
      (error) => console.log("error", JSON.stringify(`${error.type} ${error}`)),
    );
  }
})();
