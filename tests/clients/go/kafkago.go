package main

import (
	"github.com/segmentio/kafka-go"
)

type kafkaGo struct {
	writer *kafka.Writer
	last   kafka.Message
}

func (c *kafkaGo) open(codec, _, _ string) error {
	c.writer = &kafka.Writer{
		Addr: kafka.TCP(brokers...), Balancer: &kafka.Hash{}, RequiredAcks: kafka.RequireAll, BatchSize: 1,
		Completion: func(messages []kafka.Message, _ error) { c.last = messages[0] },
	}
	return c.writer.Compression.UnmarshalText([]byte(codec))
}

func (c *kafkaGo) send(topic, key, value string) (int32, int64, error) {
	err := c.writer.WriteMessages(ctx, kafka.Message{Topic: topic, Key: []byte(key), Value: []byte(value)})
	return int32(c.last.Partition), c.last.Offset, err
}

func (c *kafkaGo) consume(topic, group, _ string, count int) (values []string, err error) {
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: brokers, Topic: topic, GroupID: group})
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
