package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
)

// TestEveryCounterReturnsToZero plays mixes of requests whose headers tell the
// workers how each leg is to end.
func TestEveryCounterReturnsToZero(t *testing.T) {
	var leavers sync.Map // request id to the func that makes its client leave
	worker := func(leg string, finish script) *testWorker {
		return newWorker(t, func(w http.ResponseWriter, r *http.Request) {
			ending := r.Header.Get(leg)
			if ending == "cut" || ending == "leave late" {
				emit(w, tokenEvent)
			}
			switch ending {
			case "finish":
				finish(w, r)
			case "refuse":
				refuseAsTooLong(w, r)
			case "close", "cut":
				hangUp(w, r)
			default:
				leave, _ := leavers.Load(r.Header.Get(wire.HeaderRequestID))
				leave.(context.CancelFunc)()
				waitInVain(w, r)
			}
		})
	}
	prefill := []*testWorker{worker("X-Prefill", answerPrefill), worker("X-Prefill", answerPrefill)}
	decode := []*testWorker{worker("X-Decode", answerAtOnce), worker("X-Decode", answerAtOnce)}
	endings := rapid.SampledFrom([]string{"finish", "finish", "refuse", "close", "cut", "leave early", "leave late"})

	for name, config := range map[string]Config{
		"unified":  over(route.Unified, decode...),
		"nixl":     disaggregated(t, route.NIXL, prefill, decode...),
		"mooncake": disaggregated(t, route.Mooncake, prefill, decode...),
	} {
		t.Run(name, func(t *testing.T) {
			p, sent := start(t, config), 0
			rapid.Check(t, func(rt *rapid.T) {
				var clients sync.WaitGroup
				for range rapid.IntRange(1, 6).Draw(rt, "requests") {
					sent++
					id := fmt.Sprint(name, sent)
					body := completion(0, rapid.IntRange(1, 1100).Draw(rt, "length"))
					header := []string{
						wire.HeaderRequestID, id, wire.HeaderSessionID, rapid.StringMatching("[ab]?").Draw(rt, "session"),
						"X-Prefill", endings.Draw(rt, "prefill"), "X-Decode", endings.Draw(rt, "decode"),
					}
					ctx, leave := context.WithCancel(t.Context())
					leavers.Store(id, leave)
					clients.Go(func() {
						defer leave()
						if response, err := p.try(ctx, body, header...); err == nil {
							_, _ = io.Copy(io.Discard, response.Body) // many are meant to fail
							response.Body.Close()
						}
					})
				}
				clients.Wait()
				testenv.Eventually(t, "every counter to be 0", func() bool {
					for _, w := range p.workers() {
						if w.Load != (schema.Load{}) {
							return false
						}
					}
					return true
				})
			})
			testenv.Eventually(t, "one row a request", func() bool { return len(p.rows()) == sent })
		})
	}
}
