// What these programs share: the cluster, the form to take, effects, and reading to the end.
const { once } = require("node:events");
const { appendFileSync } = require("node:fs");
const { join } = require("node:path");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

const form = process.argv.slice(2).join(" ");
if (form !== "wrong" && form !== "right") fail(`usage: ${process.argv[1]} wrong|right`);
const RIGHT = form === "right";
const ORDERS = Array.from({ length: 6 }, (_, number) => `order-${number}`);

const kafka = new Kafka({
  brokers: process.env.KAFKA_BOOTSTRAP_SERVERS.split(","),
  logLevel: logLevel.ERROR,
});

function fail(error) {
  console.error(error);
  process.exit(1);
}

/** Runs the program, and exits with 0 only if it gets to its end. */
function main(program) {
  process.exitCode = 1;
  program().then(() => process.exit(0), fail);
}

function effect(line) {
  appendFileSync(join(process.env.KLAMM_TMP, "effects"), `${line}\n`);
}

async function connectProducer(options = {}) {
  const createPartitioner = Partitioners.DefaultPartitioner;
  const producer = kafka.producer({ createPartitioner, ...options });
  await producer.connect();
  return producer;
}

/** A consumer that exits when kafkajs stops it for good, unless `onCrash` is given. */
function newConsumer(groupId, onCrash = ({ error, restart }) => restart || fail(error)) {
  // A consumer stops only when its fetches have returned, so they must not wait long.
  const consumer = kafka.consumer({ groupId, maxWaitTimeInMs: 100 });
  consumer.on(consumer.events.CRASH, ({ payload }) => onCrash(payload));
  return { groupId, consumer };
}

async function committedOffset(groupId) {
  const admin = kafka.admin();
  await admin.connect();
  const [{ partitions }] = await admin.fetchOffsets({ groupId, topics: ["orders"] });
  await admin.disconnect();
  return Number(partitions[0].offset);
}

/** Gives `options` to `consumer.run`, and disconnects once the last order is resolved. */
async function consumeOrders({ groupId, consumer }, options) {
  if ((await committedOffset(groupId)) === ORDERS.length) return;

  let resolvedByHandler;
  function eachBatch(payload) {
    function resolveOffset(offset) {
      resolvedByHandler = offset;
      payload.resolveOffset(offset);
    }
    return options.eachBatch({ ...payload, resolveOffset });
  }
  const atTheEnd = new Promise((done) =>
    consumer.on(consumer.events.END_BATCH_PROCESS, ({ payload }) => {
      const last = options.eachBatchAutoResolve === false ? resolvedByHandler : payload.lastOffset;
      if (Number(last) === ORDERS.length - 1) done();
    }),
  );

  await consumer.connect();
  await consumer.subscribe({ topic: "orders", fromBeginning: true });
  await consumer.run(options.eachBatch ? { ...options, eachBatch } : options);
  await atTheEnd;
  await consumer.disconnect();
}

/** Gives `options` to a consumer with the default settings, and disconnects it at SIGTERM. */
async function serveOrders(groupId, options) {
  const stopping = once(process, "SIGTERM");
  const consumer = kafka.consumer({ groupId });
  consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || fail(payload.error));
  await consumer.connect();
  await consumer.subscribe({ topic: "orders", fromBeginning: true });
  await consumer.run(options);
  await stopping;
  await consumer.disconnect();
}

module.exports = {
  ORDERS,
  RIGHT,
  connectProducer,
  consumeOrders,
  effect,
  fail,
  main,
  newConsumer,
  serveOrders,
};
