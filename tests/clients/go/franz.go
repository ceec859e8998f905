package main

import (
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type franzGo struct{ producer *kgo.Client }

func newFranzClient(options []kgo.Opt) (*kgo.Client, error) {
	if config := trust(); config != nil {
		login := scram.Auth{User: "alice", Pass: "secret"}.AsSha512Mechanism()
		options = append(options, kgo.DialTLSConfig(config), kgo.SASL(login))
	}
	return kgo.NewClient(options...)
}

func (c *franzGo) open(codec, mode, transactionalID string) (err error) {
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	options := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ProducerBatchCompression(codecs[codec])}
	options = append(options, kgo.AllowAutoTopicCreation())
	if mode == "transactional" {
		options = append(options, kgo.TransactionalID(transactionalID))
	}
	c.producer, err = newFranzClient(options)
	return err
}

func (c *franzGo) send(topic, key, value string) (int32, int64, error) {
	record := &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
	err := c.producer.ProduceSync(ctx, record).FirstErr()
	return record.Partition, record.Offset, err
}

func (c *franzGo) begin() error  { return c.producer.BeginTransaction() }
func (c *franzGo) commit() error { return c.producer.EndTransaction(ctx, kgo.TryCommit) }
func (c *franzGo) abort() error  { return c.producer.EndTransaction(ctx, kgo.TryAbort) }

func (c *franzGo) consume(topic, group, protocol string, count int) (values []string, err error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}
	if protocol == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	consumer, err := newFranzClient(options)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	for len(values) < count {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values, consumer.CommitUncommittedOffsets(ctx)
}
