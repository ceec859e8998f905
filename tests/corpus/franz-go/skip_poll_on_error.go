// Bug: It skips a whole poll if any partition in it has an error, and so drops the records of the healthy partitions.
// Report: https://github.com/grafana/mimir/pull/6951
// Sweep: --before 'seed 2' --output effects=effects --promise at-least-once --restarts 2 --crash
// Proof: --brokers 1 --before 'seed 2' --output effects=effects --promise at-least-once --restarts 2 --fault 'error api=Fetch topic=orders partition=1 error=UNKNOWN_SERVER_ERROR'

package main

import "log"

func skipPollOnError(right bool) {
	client := newConsumer()
	defer client.Close()

	for unread := findBacklog(client, 0, 1); len(unread) > 0; {
		fetches := client.PollFetches(ctx)
		unread.pass(fetches)
		if right {
			fetches.EachError(logFetchError)
		} else if err := fetches.Err(); err != nil {
			log.Printf("the poll failed, trying again: %v", err)
			continue
		}
		orders := fetches.Records()
		for _, order := range orders {
			addEffect(string(order.Value))
		}
		exitOn(client.CommitRecords(ctx, orders...))
	}
}
