package main

import (
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
)

var kafkaGoLogin = plain.Mechanism{Username: "alice", Password: "secret"}

type kafkaGo struct {
	writer *kafka.Writer
	last   kafka.Message
}

func (c *kafkaGo) open(codec, _, _ string) error {
	c.writer = &kafka.Writer{
		Addr: kafka.TCP(brokers...), Balancer: &kafka.Hash{}, RequiredAcks: kafka.RequireAll, BatchSize: 1,
		Completion:             func(messages []kafka.Message, _ error) { c.last = messages[0] },
		AllowAutoTopicCreation: true,
	}
	if config := trust(); config != nil {
		c.writer.Transport = &kafka.Transport{TLS: config, SASL: kafkaGoLogin}
	}
	return c.writer.Compression.UnmarshalText([]byte(codec))
}

func (c *kafkaGo) send(topic, key, value string) (int32, int64, error) {
	err := c.writer.WriteMessages(ctx, kafka.Message{Topic: topic, Key: []byte(key), Value: []byte(value)})
	return int32(c.last.Partition), c.last.Offset, err
}

func (c *kafkaGo) consume(topic, group, _ string, count int) (values []string, err error) {
	settings := kafka.ReaderConfig{Brokers: brokers, Topic: topic, GroupID: group}
	if config := trust(); config != nil {
		settings.Dialer = &kafka.Dialer{TLS: config, SASLMechanism: kafkaGoLogin}
	}
	reader := kafka.NewReader(settings)
	defer reader.Close()
	for len(values) < count {
		message, err := reader.ReadMessage(ctx)
		if err != nil {
			return nil, err
		}
		values = append(values, string(message.Value))
	}
	return values, nil
}
