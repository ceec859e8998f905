// Loses the response to a write, and checks that the retry stores no second copy.
// It needs `go get github.com/twmb/franz-go`, and fails if you add kgo.DisableIdempotentWrite().

package orders

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAnOrderIsStoredOnceWhenItsResponseIsLost(t *testing.T) {
	kafka := startKlamm(t)
	var fault struct{ ID, Hits int }
	kafka.call(t, "POST", "/v1/faults", `{"effect": "drop-response", "api": "Produce"}`, &fault)

	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(kafka.Bootstrap, ",")...), kgo.AllowAutoTopicCreation())
	must(t, err)
	defer client.Close()
	must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: []byte("one pizza")}).FirstErr())

	var stored struct{ Records []struct{ Value string } }
	kafka.call(t, "GET", "/v1/records?topic=orders&partition=0", "", &stored)
	kafka.call(t, "GET", fmt.Sprint("/v1/faults/", fault.ID), "", &fault)
	if fault.Hits != 1 || len(stored.Records) != 1 {
		t.Fatalf("%d responses lost, and stored: %v", fault.Hits, stored.Records)
	}
}
