// Gives each test a cluster of its own. It needs `klamm` on the PATH.

package orders

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
)

type klamm struct{ Bootstrap, Control string }

func startKlamm(t *testing.T) (k klamm) {
	process := exec.CommandContext(t.Context(), "klamm", "--port", "0", "--exit-with-parent")
	process.Stderr = os.Stderr
	ready, err := process.StdoutPipe()
	must(t, err)
	must(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() })
	must(t, json.NewDecoder(ready).Decode(&k))
	return k
}

// call sends a request to the control API, and decodes the answer into result.
func (k klamm) call(t *testing.T, method, path, body string, result any) {
	t.Helper()
	request, err := http.NewRequest(method, k.Control+path, strings.NewReader(body))
	must(t, err)
	answer, err := http.DefaultClient.Do(request)
	must(t, err)
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(answer.Body)
		t.Fatalf("%s: %s", path, reason)
	}
	must(t, json.NewDecoder(answer.Body).Decode(result))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
