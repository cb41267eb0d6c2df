package route

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/schema"
)

func TestNoPolicyPicksAWorkerThatIsDownOrKeepsAnEndedRequest(t *testing.T) {
	for _, name := range SideRouting("").Choices() {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			config, roles := DefaultConfig(), []Role{Colocated}
			if PolicyName(name).listed().disaggregatedOnly || rapid.Bool().Draw(t, "disaggregated") {
				config.PrefillRouting, config.DecodeRouting, roles = SideRouting(name), SideRouting(name), []Role{Prefill, Decode}
			} else {
				config.Policy = PolicyName(name)
			}
			c := &churn{Router: NewRouter(config), roles: roles, now: time.Unix(1e9, 0)}
			for _, role := range slices.Concat(roles, roles) {
				c.Join(Server{Role: role})
			}
			t.Repeat(map[string]func(*rapid.T){
				"join": c.join, "update": c.update, "wait": c.wait, "report": c.report,
				"decide": c.decide, "decide too": c.decide, "advance": c.advance,
			})
			for _, a := range c.inFlight {
				c.End(a, schema.Cut, c.now)
			}
			for _, w := range c.Workers() {
				if w.Load != (schema.Load{}) {
					t.Fatalf("left over: %+v", w)
				}
			}
			if path := findRequest(reflect.ValueOf(c.Router), make(map[uintptr]bool)); path != "" {
				t.Fatalf("Router%s is left of a request that has ended", path)
			}
		}))
	}
}

// A churn is a router whose servers and requests do whatever they may, in any order.
type churn struct {
	*Router
	roles    []Role
	now      time.Time
	inFlight []*Assignment
}

func (c *churn) anyServer(t *rapid.T) int {
	return rapid.IntRange(0, len(c.servers)-1).Draw(t, "server")
}

func (c *churn) join(t *rapid.T) {
	c.Join(Server{Role: rapid.SampledFrom(c.roles).Draw(t, "role"), Cache: CacheSize{Pool: rapid.IntRange(0, 8000).Draw(t, "pool")}})
}

func (c *churn) update(t *rapid.T) {
	changes := []func(*Server){fail, drain, restart, withRanks(), withRanks(0, 1, 2)}
	c.Update(c.anyServer(t), changes[rapid.IntRange(0, len(changes)-1).Draw(t, "change")])
}

func (c *churn) wait(t *rapid.T) {
	c.now = c.now.Add(rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, time.Hour}).Draw(t, "time"))
}

func (c *churn) report(t *rapid.T) {
	count := rapid.IntRange(0, 200)
	c.Report(Place{Index: c.anyServer(t)}, Metrics{Running: count.Draw(t, "running"), Waiting: count.Draw(t, "waiting"), KVUsage: rapid.Float64Range(0, 1).Draw(t, "usage"), At: c.now})
}

func (c *churn) decide(t *rapid.T) {
	ids := make([]uint32, rapid.SampledFrom([]int{0, 1, 600, 5000}).Draw(t, "length"))
	request := Request{Session: rapid.StringMatching("[abc]?").Draw(t, "session")}
	for i := range ids {
		ids[i] = uint32(i + i/512*len(request.Session))
	}
	request.Prompt = TokenPrompt("", ids, c.BlockSize())
	switch rapid.IntRange(0, 5).Draw(t, "kind") {
	case 0:
		request.Pin = new(1)
	case 1:
		request.Holder = &Place{Index: c.anyServer(t)}
	case 2:
		request.Held = func(p Place) Held { return Held{Pool: len(ids) / (1 + p.Index), Host: len(ids)} }
	}
	a, err := c.Decide(request, c.now)
	if err != nil {
		return
	}
	// A score that is not finite could not be logged.
	if _, err := json.Marshal(a.Row); err != nil || c.Down(a.Row.ChosenIndex) || c.Down(a.Last().Index) {
		t.Fatalf("chose %+v, %v", a.Row, err)
	}
	c.inFlight = append(c.inFlight, a)
}

// advance takes a request in flight a step further.
func (c *churn) advance(t *rapid.T) {
	if len(c.inFlight) == 0 {
		return
	}
	i := rapid.IntRange(0, len(c.inFlight)-1).Draw(t, "request")
	switch a, step := c.inFlight[i], rapid.IntRange(0, 3).Draw(t, "step"); {
	case step == 0:
		c.End(a, rapid.SampledFrom([]schema.Outcome{schema.Finished, schema.Failed}).Draw(t, "outcome"), c.now)
		c.inFlight = slices.Delete(c.inFlight, i, i+1)
	case step == 1 || a.Row.Disaggregation == nil:
		c.FirstToken(a, c.now)
	case step == 2:
		c.PrefillDone(a, c.now)
	case c.ReplaceDecode(a, c.now) == nil && c.Down(a.Last().Index):
		t.Fatalf("moved to a server that is down: %+v", a.Row)
	}
}

// findRequest returns the path to a leg or a request that can be reached from a value, or "".
func findRequest(v reflect.Value, seen map[uintptr]bool) string {
	var names []string
	var parts []reflect.Value
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() || seen[v.Pointer()] {
			return ""
		}
		if v.Type() == reflect.TypeFor[*leg]() || v.Type() == reflect.TypeFor[*Request]() {
			return " " + v.Type().String()
		}
		seen[v.Pointer()] = true
		return findRequest(v.Elem(), seen)
	case reflect.Interface:
		return findRequest(v.Elem(), seen)
	case reflect.Struct:
		for field, value := range v.Fields() {
			names, parts = append(names, "."+field.Name), append(parts, value)
		}
	case reflect.Map, reflect.Slice, reflect.Array:
		for key, value := range v.Seq2() {
			names, parts = append(names, "[key]", "[]"), append(parts, key, value)
		}
	default:
	}
	for i, part := range parts {
		if path := findRequest(part, seen); path != "" {
			return names[i] + path
		}
	}
	return ""
}
