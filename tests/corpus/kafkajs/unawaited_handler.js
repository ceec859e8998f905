// Bug: eachMessage starts a workflow and returns, so the offset is committed while the workflow still runs.
// Report: https://github.com/n8n-io/n8n/issues/16906
// Sweep: --before seed --output effects=effects --promise at-least-once --restarts 2 --crash
// Proof: --before seed --output effects=effects --promise at-least-once --fault 'drop-response api=OffsetCommit then=crash-client'

const { setTimeout: sleep } = require("node:timers/promises");
const { RIGHT, consumeOrders, effect, main, newConsumer } = require("./plumbing");

async function workflow(order) {
  await sleep(100); // A call to another service.
  effect(`${order} shipped`);
}

main(async () => {
  const executions = [];

  await consumeOrders(newConsumer("shipping"), {
    async eachMessage({ message }) {
      const execution = workflow(message.value.toString());
      executions.push(execution);
      if (RIGHT) await execution;
    },
  });

  // An orderly shutdown lets the workflows finish.
  await Promise.all(executions);
});
