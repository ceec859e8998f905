package main

import (
	"context"

	"github.com/IBM/sarama"
)

type saramaClient struct{ producer sarama.SyncProducer }

func newSaramaConfig() *sarama.Config {
	config := sarama.NewConfig()
	if config.Net.TLS.Config = trust(); config.Net.TLS.Config != nil {
		config.Net.TLS.Enable, config.Net.SASL.Enable = true, true
		config.Net.SASL.User, config.Net.SASL.Password = "alice", "secret"
	}
	return config
}

func (c *saramaClient) open(codec, mode, transactionalID string) (err error) {
	config := newSaramaConfig()
	config.Producer.Return.Successes = true
	if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	if mode != "default" {
		config.Producer.Idempotent = true
		config.Producer.RequiredAcks = sarama.WaitForAll
		config.Net.MaxOpenRequests = 1
	}
	if mode == "transactional" {
		config.Producer.Transaction.ID = transactionalID
	}
	c.producer, err = sarama.NewSyncProducer(brokers, config)
	return err
}

func (c *saramaClient) send(topic, key, value string) (int32, int64, error) {
	return c.producer.SendMessage(&sarama.ProducerMessage{
		Topic: topic, Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(value),
	})
}

func (c *saramaClient) begin() error  { return c.producer.BeginTxn() }
func (c *saramaClient) commit() error { return c.producer.CommitTxn() }
func (c *saramaClient) abort() error  { return c.producer.AbortTxn() }

func (c *saramaClient) consume(topic, group, _ string, count int) (values []string, err error) {
	config := newSaramaConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	consumer, err := sarama.NewConsumerGroup(brokers, group, config)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	session, stop := context.WithCancel(ctx)
	defer stop()
	received, ended := make(saramaHandler, 1000), make(chan error)
	go func() { ended <- consumer.Consume(session, []string{topic}, received) }()
	for len(values) < count {
		select {
		case value := <-received:
			values = append(values, value)
		case err := <-ended:
			return values, err
		}
	}
	stop()
	return values, <-ended
}

type saramaHandler chan string

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		h <- string(message.Value)
	}
	return nil
}
