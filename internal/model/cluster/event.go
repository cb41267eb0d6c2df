package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
)

// An Action is what an event does to its workers.
type Action string

// The actions.
const (
	Kill    Action = "kill"    // with their requests and caches; they come back
	Lose    Action = "lose"    // as Kill, but for good
	Drain   Action = "drain"   // once their requests have ended; they come back
	Add     Action = "add"     // new ones
	Rolling Action = "rolling" // Drain for all in turn, so many at a time
)

// An Event befalls some simulated workers. It is kept in run.json.
type Event struct {
	// AtS counts from the steady window's start.
	AtS     float64 `json:"at_s"`
	Action  Action  `json:"action"`
	Workers int     `json:"workers"`
	// Side, if set, keeps the event to the prefill or the decode workers.
	Side string `json:"side,omitempty"`
}

// Set parses AT:ACTION[:N][:SIDE].
func (e *Event) Set(text string) error {
	const longest = 365 * 24 * time.Hour
	words := strings.Split(strings.ToLower(strings.ReplaceAll(text, " ", "")), ":")
	at, err := time.ParseDuration(words[0])
	if err != nil || at < 0 || at > longest || len(words) < 2 {
		return errors.New("write a time from the steady window's start, an action and a count of workers, such as 20m:kill:1")
	}
	parsed, rest := Event{AtS: at.Seconds(), Action: Action(words[1]), Workers: 1}, words[2:]
	if !slices.Contains([]Action{Kill, Lose, Drain, Add, Rolling}, parsed.Action) {
		return fmt.Errorf("the action must be kill, lose, drain, add or rolling, not %q", words[1])
	}
	if last := words[len(words)-1]; last == schema.Prefill || last == schema.Decode {
		parsed.Side, rest = last, rest[:len(rest)-1]
	}
	if len(rest) > 0 {
		parsed.Workers, err = strconv.Atoi(strings.Join(rest, ":"))
	}
	if err != nil || parsed.Workers < 1 || parsed.Workers > MaxWorkers {
		return fmt.Errorf("after the action comes a count of workers from 1 to %d, and then perhaps prefill or decode", MaxWorkers)
	}
	*e = parsed
	return nil
}

func (e Event) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%v:%s:%d:%s", e.At(), e.Action, e.Workers, e.Side), ":")
}

// At returns AtS as a Duration.
func (e Event) At() time.Duration { return time.Duration(math.Round(e.AtS * float64(time.Second))) }

// Concerns reports whether the event may take a worker of a role.
func (e Event) Concerns(role route.Role) bool { return e.Side == "" || e.Side == role.String() }

// AddedRole returns the role of the workers that an event adds: that of its side, or else of the smaller one.
func (c *Config) AddedRole(e Event) route.Role {
	switch {
	case !c.Disaggregated():
		return route.Colocated
	case e.Side == schema.Decode, e.Side == "" && c.DecodeWorkers < c.PrefillWorkers:
		return route.Decode
	}
	return route.Prefill
}

// A Plan is all the events of a run.
type Plan struct {
	Events []Event `json:"events"`
	// Startup is how long a worker takes to start.
	Startup time.Duration `json:"startup_ns"`
}

// order returns the events' places in the plan, soonest first.
func (p Plan) order() (numbers []int) {
	for i := range p.Events {
		numbers = append(numbers, i)
	}
	slices.SortStableFunc(numbers, func(a, b int) int { return cmp.Compare(p.Events[a].AtS, p.Events[b].AtS) })
	return numbers
}

// Roles returns each worker's by its index, including the workers that a plan adds.
func (c *Config) Roles(plan Plan) (roles []route.Role) {
	for i := range c.WorkerCount() {
		roles = append(roles, c.Role(i))
	}
	for _, number := range plan.order() {
		if e := plan.Events[number]; e.Action == Add {
			roles = append(roles, slices.Repeat([]route.Role{c.AddedRole(e)}, e.Workers)...)
		}
	}
	return roles
}

// StartsWorkers reports whether the plan has a use for its Startup.
func (p Plan) StartsWorkers() bool {
	return slices.ContainsFunc(p.Events, func(e Event) bool { return e.Action != Lose })
}

// Added returns how many workers the events add.
func (p Plan) Added() (count int) {
	for _, e := range p.Events {
		if e.Action == Add {
			count += e.Workers
		}
	}
	return count
}
