package worker

import (
	"slices"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/schema"
)

func TestARequestOnItsWayToTheQueueIsNotLoggedAsWaiting(t *testing.T) {
	config := engine.DefaultConfig()
	config.Blocks, config.Cost.Prompt = 1000, time.Second
	w := New(engine.New(config, nil))
	var waiting []int
	w.OnStep = func(row schema.Step) { waiting = append(waiting, row.Waiting) }
	for i, length := range []int{10, 5000} {
		request := engine.NewSpanRequest("r", engine.Content{}.Append(uint64(i), length), 9, 1)
		w.Add(&Job{Request: request, OnTokens: func([]time.Duration) {}}, 0)
	}
	for w.Due() != engine.Never {
		w.Complete()
		w.Schedule()
	}
	if !slices.Equal(waiting, []int{0, 0}) {
		t.Errorf("the steps left %v waiting", waiting)
	}
}
