package route

import "github.com/turnload/turnload/internal/schema"

// The policies of vllm-router that draw their workers.
const (
	Random     PolicyName = "random"
	PowerOfTwo PolicyName = "power_of_two"
)

// A vllmRouterPolicy gives the command line that chooses a policy in vllm-router.
type vllmRouterPolicy struct {
	name PolicyName
	role Role
}

func (p vllmRouterPolicy) deployment() string {
	if p.role == Colocated {
		return "vllm-router --policy " + string(p.name)
	}
	return "vllm-router --vllm-pd-disaggregation --" + p.role.String() + "-policy " + string(p.name)
}

type random struct{ vllmRouterPolicy }

func newRandom(o *options) policy { return &random{vllmRouterPolicy{Random, o.role}} }

func (*random) choose(q query) choice {
	return choice{worker: q.draw(noWorker), decision: schema.Decision(Random)}
}

type powerOfTwo struct{ vllmRouterPolicy }

func newPowerOfTwo(o *options) policy { return &powerOfTwo{vllmRouterPolicy{PowerOfTwo, o.role}} }

// choose goes by what the real router knows of a vLLM, which lacks the /get_load that it polls. It then
// counts its own open requests. But in a disaggregated cluster it takes each failed poll for a load of 0.
func (p *powerOfTwo) choose(q query) choice {
	c := choice{worker: q.draw(noWorker), decision: schema.Decision(PowerOfTwo)}
	if p.role != Colocated {
		return c
	}
	if second := q.draw(c.worker); second != noWorker {
		firstLoad, secondLoad := q.candidates[c.worker].NumRequests, q.candidates[second].NumRequests
		q.setScore(c.worker, "drawn", 1)
		q.setScore(second, "drawn", 2)
		if c.tieBreak = firstLoad == secondLoad; secondLoad < firstLoad {
			c.worker = second
		}
	}
	c.score = new(float64(q.candidates[c.worker].NumRequests))
	return c
}

// draw returns a random candidate that is up and is not the excepted one, or noWorker if there is none.
func (q query) draw(except int) int {
	eligible := func(i int) bool { return i != except && !q.candidates[i].Down }
	count := 0
	for i := range q.candidates {
		if eligible(i) {
			count++
		}
	}
	if count == 0 {
		return noWorker
	}
	for i, skip := 0, q.random.IntN(count); ; i++ {
		if eligible(i) {
			if skip == 0 {
				return i
			}
			skip--
		}
	}
}
