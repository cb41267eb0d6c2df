package proxy

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func awaitDown(p *testProxy, down bool) {
	testenv.Eventually(p.t, "the first worker's state to change", func() bool { return p.workers()[0].Down == down })
}

func TestWorkerThatSaysItIsUnwellIsSkippedUntilItIsWell(t *testing.T) {
	errorEvent := func(w http.ResponseWriter, _ *http.Request) {
		emit(w, `data: {"error":"engine dead"}`+"\n\n", doneEvent)
	}
	for _, failure := range []script{answerWith(500, ""), answerWith(503, ""), errorEvent, hangUp} {
		sick, well := newWorker(t, failure).serve("/health", answerWith(503, "")), newWorker(t, answerAtOnce)
		p := start(t, over(route.Unified, sick, well))
		p.post(completion(0, 10))
		awaitDown(p, true)
		for range 4 {
			equal(t, "worker", p.routed("", completion(0, 10)), well.url())
		}
		sick.serve("/health", answerWith(200, ""))
		awaitDown(p, false)
	}
}

func TestWorkerThatOnlyFailsRestsWhateverItsHealthSays(t *testing.T) {
	for status, want := range map[int]int{500: maxFailures, 503: 10, 429: 10, 400: 10} {
		broken := newWorker(t, answerWith(status, ""))
		p := start(t, over(route.RoundRobin, broken, newWorker(t, answerAtOnce)))
		for range 20 {
			p.post(completion(0, 10))
		}
		equal(t, "requests to a worker that answers "+http.StatusText(status), len(broken.requests()), want)
	}
}

func TestFailuresBetweenSuccessesDoNotAddUp(t *testing.T) {
	picky := newWorker(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Bad") != "" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		answerAtOnce(w, r)
	})
	p := start(t, over(route.Sticky, picky, newWorker(t, answerAtOnce)))
	for range 2 * maxFailures {
		equal(t, "worker", p.routed("s", completion(0, 10)), picky.url())
		p.post(completion(0, 10), "X-Session-Id", "s", "X-Bad", "yes")
	}
}

func TestLastWorkersOwnErrorsReachTheClient(t *testing.T) {
	p := start(t, over(route.Unified, newWorker(t, answerWith(500, "its own")).serve("/health", answerWith(503, ""))))
	for range 2 * maxFailures {
		_, body := p.post(completion(0, 10))
		equal(t, "body", body, "its own")
	}
}

func TestWorkerThatHangsIsSkipped(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	frozen := newWorker(t, func(w http.ResponseWriter, r *http.Request) {
		giveUp()
		waitInVain(w, r)
	}).serve("/health", waitInVain)
	config := over(route.RoundRobin, frozen, newWorker(t, answerAtOnce))
	config.hangTime = time.Millisecond
	p := start(t, config)
	if response, err := p.try(ctx, completion(0, 10)); err == nil {
		response.Body.Close()
	}
	awaitDown(p, true)
}
