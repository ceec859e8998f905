// What the programs share. No bug lives here.

package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const group = "shipping"

var (
	ctx         = context.Background()
	effectsFile = filepath.Join(os.Getenv("KLAMM_TMP"), "effects")
)

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func brokers() kgo.Opt {
	return kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")...)
}

func newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, brokers())...)
	exitOn(err)
	return client
}

// newConsumer returns a member of the group that reads orders, and commits only when told to.
func newConsumer() *kgo.Client {
	return newClient(kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
}

// newSession returns a transactional member of the group. Any transaction that an earlier session
// left open has been ended.
func newSession(options ...kgo.Opt) *kgo.GroupTransactSession {
	session, err := kgo.NewGroupTransactSession(append(options, brokers(), kgo.TransactionalID("shipper"),
		kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	exitOn(err)
	_, _, err = session.Client().ProducerID(ctx)
	exitOn(err)
	return session
}

func shipment(order *kgo.Record) *kgo.Record {
	return &kgo.Record{Topic: "shipments", Key: order.Key, Value: order.Value}
}

// addEffect appends a line with one write, so that a kill cannot leave half of it.
func addEffect(line string) {
	file, err := os.OpenFile(effectsFile, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	exitOn(err)
	_, err = file.WriteString(line + "\n")
	exitOn(errors.Join(err, file.Close()))
}

// invoice adds the effect of a service's order. A record that holds no order is only logged.
func invoice(record *kgo.Record) {
	var order struct {
		Order string
		Cents *int
	}
	if err := json.Unmarshal(record.Value, &order); err != nil || order.Order == "" || order.Cents == nil {
		log.Printf("skipping %d@%d, which is no order", record.Partition, record.Offset)
		return
	}
	line, err := json.Marshal(map[string]any{"id": uuid(), "at": time.Now(), "order": order.Order, "cents": order.Cents})
	exitOn(err)
	addEffect(string(line))
}

func uuid() string {
	var id [16]byte
	rand.Read(id[:])
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

func effects() []string {
	text, err := os.ReadFile(effectsFile)
	if !errors.Is(err, fs.ErrNotExist) {
		exitOn(err)
	}
	return strings.Fields(string(text))
}

// A backlog holds the end offset of each partition of orders that has not been read to its end.
type backlog map[int32]int64

// findBacklog compares the group's offsets with the end offsets. It gives a failover 30 s.
func findBacklog(client *kgo.Client, partitions ...int32) backlog {
	deadline := time.Now().Add(30 * time.Second)
	for {
		unread := backlog{}
		err := unread.addEnds(client, partitions)
		if err == nil {
			err = unread.dropCommitted(client, partitions)
		}
		if err == nil {
			return unread
		}
		if time.Now().After(deadline) {
			log.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (unread backlog) addEnds(client *kgo.Client, partitions []int32) error {
	topic := kmsg.ListOffsetsRequestTopic{Topic: "orders"}
	for _, partition := range partitions {
		latest := kmsg.NewListOffsetsRequestTopicPartition()
		latest.Partition = partition
		latest.Timestamp = -1
		topic.Partitions = append(topic.Partitions, latest)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, end := range topic.Partitions {
			err = errors.Join(err, kerr.ErrorForCode(end.ErrorCode))
			unread[end.Partition] = end.Offset
		}
	}
	return err
}

func (unread backlog) dropCommitted(client *kgo.Client, partitions []int32) error {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = group
	request.RequireStable = true
	request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: "orders", Partitions: partitions}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	err = kerr.ErrorForCode(response.ErrorCode)
	for _, topic := range response.Topics {
		for _, committed := range topic.Partitions {
			err = errors.Join(err, kerr.ErrorForCode(committed.ErrorCode))
			unread.advance(committed.Partition, committed.Offset)
		}
	}
	return err
}

func (unread backlog) advance(partition int32, position int64) {
	if position >= unread[partition] {
		delete(unread, partition)
	}
}

// pass moves the position past these records.
func (unread backlog) pass(fetches kgo.Fetches) {
	fetches.EachRecord(func(record *kgo.Record) { unread.advance(record.Partition, record.Offset+1) })
}

func logFetchError(topic string, partition int32, err error) {
	log.Printf("could not fetch %s/%d: %v", topic, partition, err)
}
