// Worker writes an invoice for each order, with one transaction for each poll.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")...),
		kgo.TransactionalID("worker-"+os.Getenv("KLAMM_INSTANCE")),
		kgo.ConsumerGroup("worker"),
		kgo.ConsumeTopics("orders"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.DefaultProduceTopic("invoices"),
	)
	if err != nil {
		return err
	}
	defer session.Close()

	for {
		fetches := session.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		fetches.EachError(func(topic string, partition int32, err error) {
			log.Printf("fetching %s/%d: %v", topic, partition, err)
		})
		if fetches.NumRecords() == 0 {
			continue
		}
		// Cancelling End would leave the outcome unknown, so a signal lets the transaction finish.
		if err := bill(context.WithoutCancel(ctx), session, fetches); err != nil {
			return err
		}
	}
}

// bill fails only if the session cannot go on. After an abort, the session polls the same orders again.
func bill(ctx context.Context, session *kgo.GroupTransactSession, fetches kgo.Fetches) error {
	if err := session.Begin(); err != nil {
		return fmt.Errorf("beginning a transaction: %w", err)
	}
	sent := kgo.AbortingFirstErrPromise(session.Client())
	fetches.EachRecord(func(order *kgo.Record) {
		invoice := kgo.KeyStringRecord(string(order.Key), "invoice for "+string(order.Value))
		session.Produce(ctx, invoice, sent.Promise())
	})
	failure := sent.Err()
	if failure != nil {
		log.Printf("aborting: %v", failure)
	}
	if _, err := session.End(ctx, kgo.TransactionEndTry(failure == nil)); err != nil {
		return fmt.Errorf("ending a transaction: %w", err)
	}
	return nil
}
