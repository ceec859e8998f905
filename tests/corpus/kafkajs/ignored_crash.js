// Bug: A service takes it that kafkajs restarts every crashed consumer, and stays up without one after an error that is not retriable.
// Report: https://github.com/tulios/kafkajs/issues/885
// Sweep: --before seed --output effects=effects --promise at-least-once --restarts 2 --crash
// Proof: --before seed --output effects=effects --promise at-least-once --restarts 2 --timeout 10s --fault 'error api=JoinGroup error=UNKNOWN_SERVER_ERROR'

const { createServer } = require("node:http");
const { RIGHT, consumeOrders, effect, fail, main, newConsumer } = require("./plumbing");

function onCrash({ error, restart }) {
  console.error(`the consumer crashed: ${error}`);
  if (RIGHT && !restart) fail("leaving the restart to the supervisor");
}

main(async () => {
  // The health check keeps the process alive, whatever becomes of the consumer.
  const health = createServer((_request, response) => response.end("ok"));
  health.listen(0, "127.0.0.1");

  await consumeOrders(newConsumer("shipping", onCrash), {
    async eachMessage({ message }) {
      effect(`${message.value} shipped`);
    },
  });

  health.close();
});
