// Bug: A producer starts each send without awaiting the one before, so a retried record lands behind later ones.
// Report: https://github.com/tulios/kafkajs/issues/822
// Sweep: --topic orders --deny lost,reordered --restarts 2
// Proof: --topic orders --promise at-least-once --fault 'error api=Produce error=NOT_LEADER_OR_FOLLOWER skip=1'

const { setTimeout: sleep } = require("node:timers/promises");
const { ORDERS, RIGHT, connectProducer, fail, main } = require("./plumbing");

/** The events of one customer, as they happen. Their readers rely on this order. */
async function* events() {
  for (const order of ORDERS) {
    yield { key: "customer-1", value: order };
    await sleep(20);
  }
}

main(async () => {
  // Idempotence keeps a request that timed out from being stored after later ones.
  const producer = await connectProducer({ idempotent: RIGHT });

  const sends = [];
  for await (const message of events()) {
    const send = producer.send({ topic: "orders", messages: [message] }).catch(fail);
    sends.push(send);
    // The first send also connects to the leader, so both forms wait for it.
    if (RIGHT || sends.length === 1) await send;
  }

  await Promise.all(sends);
  await producer.disconnect();
});
