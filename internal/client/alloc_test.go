//go:build !race

// The race detector makes sync.Pool drop items at random.

package client

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/turnload/turnload/metrics"
)

func TestATokenEventAllocatesNothing(t *testing.T) {
	allocations := func(count int) float64 {
		text := []byte(streamHeader + strings.Repeat(chunk(events(`{"id":"cmpl-1","choices":[{"index":0,"text":" a\n","token_ids":[31999],"finish_reason":null}]}`)), count) +
			chunk(events(finish, usage(count), done)) + lastChunk)
		c := connect(t, Config{}, func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
			_, err := conn.Write(text)
			return err == nil
		})
		return testing.AllocsPerRun(20, func() {
			if r := ask(c, count); r.Status != metrics.StatusOK || len(r.IDs) != count {
				panic(fmt.Sprint(r.Status, r.Message))
			}
		})
	}
	// A request may need a new connection, which costs a few dozen.
	if few, many := allocations(10), allocations(10_010); many-few > 100 {
		t.Errorf("10,000 more events took %v more allocations", many-few)
	}
}
