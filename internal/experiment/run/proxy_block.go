package run

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	proxyStateTimeout = 2 * time.Second
	maxProxyState     = 8 << 20
)

// coarseProxyBlocks returns a warning if the endpoint is turnload's proxy, and its
// blocks are too large for shrunk prompts. A run's own proxy has its blocks scaled.
func (s *Spec) coarseProxyBlocks(ctx context.Context) string {
	shrink := s.Workload.Shrink
	if shrink <= 1 || len(s.Endpoints) == 0 {
		return ""
	}
	endpoint, _ := transport.ParseEndpoint(s.Endpoints[0]) // a faulty one has stopped the command
	pool := transport.NewPool(endpoint, s.Client().TLS)
	defer pool.Close()
	ctx, cancel := context.WithTimeout(ctx, proxyStateTimeout)
	defer cancel()
	_, page, err := pool.Fetch(ctx, &transport.Request{Route: proxy.StateRoute}, maxProxyState)
	var state proxy.State // a proxy that hides its state from this machine still tells BlockSize
	fitting := max(1, route.DefaultBlockSize/shrink)
	if err != nil || json.Unmarshal(page, &state) != nil || state.BlockSize <= fitting {
		return ""
	}
	return fmt.Sprintf("The proxy matches prompts in blocks of %d tokens, which --shrink %d has not shrunk, so its policy misses hits and moves sessions. Start it with --block-size %d.",
		state.BlockSize, shrink, fitting)
}
