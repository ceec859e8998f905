// Bug: eachMessage throws for a record that it cannot parse, so every restart fails at that record, and none behind it is read.
// Report: https://github.com/open-telemetry/opentelemetry-collector-contrib/issues/18075
// Sweep: --topic orders:2 --input orders=orders.jsonl --instances 2 --topic invoices --promise at-least-once --try +bad-records
// Proof: --topic orders:2 --input orders=orders.jsonl --instances 2 --topic invoices --promise at-least-once --fault 'observe input=true then=write-bad-record then.flaw=garbage-value'

const { randomUUID } = require("node:crypto");
const { RIGHT, connectProducer, main, serveOrders } = require("./plumbing");

function invoiceFor({ key, value }) {
  const { order, cents } = JSON.parse(value.toString());
  if (order === undefined || cents === undefined) throw new Error("a field is missing");
  return { key, value: JSON.stringify({ id: randomUUID(), at: new Date(), order, cents }) };
}

main(async () => {
  const producer = await connectProducer();

  await serveOrders("billing", {
    async eachMessage({ partition, message }) {
      let invoice;
      try {
        invoice = invoiceFor(message);
      } catch (error) {
        console.error(`${partition}@${message.offset} is no order: ${error}`);
        if (RIGHT) return;
        throw error;
      }
      await producer.send({ topic: "invoices", messages: [invoice] });
    },
  });

  await producer.disconnect();
});
