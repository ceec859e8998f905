// Bug: Its consuming goroutine logs a failed fetch and returns, while the process stays up and its client keeps the partitions.
// Report: https://github.com/IBMStreams/streamsx.kafka/issues/98
// Sweep: --topic orders:2 --input orders=orders.jsonl --instances 2 --output effects=effects --promise at-least-once
// Proof: --topic orders:2 --input orders=orders.jsonl --instances 2 --output effects=effects --promise at-least-once --timeout 30s --fault 'error api=Fetch error=UNKNOWN_SERVER_ERROR'

package main

import (
	"context"
	"errors"
	"log"
	"os/signal"
	"sync"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
)

func loopEndsOnError(right bool) {
	running, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	client := newConsumer()
	defer client.Close()

	var loop sync.WaitGroup
	loop.Go(func() {
		if err := invoiceOrders(running, client); right {
			exitOn(err)
		} else if err != nil {
			log.Printf("the consumer has stopped: %v", err)
		}
	})
	<-running.Done()
	loop.Wait()
}

func invoiceOrders(running context.Context, client *kgo.Client) error {
	for {
		fetches := client.PollFetches(running)
		if running.Err() != nil {
			return nil
		}
		for _, failure := range fetches.Errors() {
			// After these two, the client finds its way back by itself.
			var session *kgo.ErrGroupSession
			var truncation *kgo.ErrDataLoss
			if !errors.As(failure.Err, &session) && !errors.As(failure.Err, &truncation) {
				return failure.Err
			}
			logFetchError(failure.Topic, failure.Partition, failure.Err)
		}
		fetches.EachRecord(invoice)
		if err := client.CommitRecords(ctx, fetches.Records()...); err != nil {
			log.Printf("not committed: %v", err)
		}
	}
}
