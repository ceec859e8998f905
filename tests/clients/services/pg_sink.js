// Stores each order through a pool. With "wrong", it only logs an INSERT that fails.
const { Kafka, logLevel } = require("kafkajs");
const { Pool } = require("pg");

const pool = new Pool({ connectionString: process.env.DATABASE_URL });
pool.on("error", (error) => console.error("an idle connection closed:", error.message));
const kafka = new Kafka({ brokers: process.env.KAFKA_BOOTSTRAP_SERVERS.split(","), logLevel: logLevel.ERROR });
const consumer = kafka.consumer({ groupId: "sink" });
consumer.on(consumer.events.CRASH, () => process.exit(1));

async function store({ message }) {
  try {
    await pool.query("INSERT INTO invoices (item, once) VALUES ($1, $1) ON CONFLICT DO NOTHING", [`${message.value}`]);
  } catch (error) {
    if (process.argv[2] === "right") throw error;
    console.error("could not store the invoice:", error.message);
  }
}

consumer.subscribe({ topic: "orders", fromBeginning: true }).then(() => consumer.run({ eachMessage: store }));
