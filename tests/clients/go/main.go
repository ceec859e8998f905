// The driver of the Go clients: see matrix.py for the commands.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

var (
	brokers = strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")
	ctx     = context.Background()
)

// trust is nil unless the cluster speaks SASL_SSL.
func trust() *tls.Config {
	pem, err := os.ReadFile(os.Getenv("KLAMM_CA"))
	if err != nil {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return &tls.Config{RootCAs: roots}
}

type client interface {
	open(codec, mode, transactionalID string) error
	send(topic, key, value string) (partition int32, offset int64, err error)
	consume(topic, group, protocol string, count int) (values []string, err error)
}

type transactional interface {
	begin() error
	commit() error
	abort() error
}

func obey(c client, words []string) (string, error) {
	switch words[0] {
	case "open":
		return "", c.open(words[1], words[2], words[3])
	case "send":
		partition, offset, err := c.send(words[1], words[2], words[3])
		return fmt.Sprint(partition, offset), err
	case "begin":
		return "", c.(transactional).begin()
	case "commit":
		return "", c.(transactional).commit()
	case "abort":
		return "", c.(transactional).abort()
	case "consume":
		count, _ := strconv.Atoi(words[4])
		values, err := c.consume(words[1], words[2], words[3], count)
		return strings.Join(values, " "), err
	}
	return "", errors.New("unknown command")
}

func main() {
	c := map[string]client{"franz-go": &franzGo{}, "sarama": &saramaClient{}, "kafka-go": &kafkaGo{}}[os.Args[1]]
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if answer, err := obey(c, strings.Fields(lines.Text())); err != nil {
			fmt.Printf("error %q\n", err)
		} else {
			fmt.Println("ok", answer)
		}
	}
}
