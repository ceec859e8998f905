// Bug: Each worker commits its own order when it is done, which also commits the earlier orders that slower workers still hold.
// Report: https://github.com/bsm/sarama-cluster/issues/148
// Sweep: --before seed --output effects=effects --promise at-least-once --restarts 2 --crash
// Proof: --before seed --output effects=effects --promise at-least-once --restarts 2 --fault 'drop-response api=OffsetCommit then=crash-client'

package main

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func commitOutOfOrder(right bool) {
	client := newConsumer()
	defer client.Close()

	for unread := findBacklog(client, 0); len(unread) > 0; {
		fetches := client.PollFetches(ctx)
		unread.pass(fetches)
		fetches.EachError(logFetchError)
		orders := fetches.Records()
		var workers sync.WaitGroup
		for _, order := range orders {
			workers.Go(func() {
				charge(order)
				if !right {
					exitOn(client.CommitRecords(ctx, order))
				}
			})
		}
		workers.Wait()
		if right {
			exitOn(client.CommitRecords(ctx, orders...))
		}
	}
}

// charge stands for a call to a payment service, which is slow for a customer's first order.
func charge(order *kgo.Record) {
	if order.Offset == 0 {
		time.Sleep(300 * time.Millisecond)
	}
	addEffect(string(order.Value))
}
