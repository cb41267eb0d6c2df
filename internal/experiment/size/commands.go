package size

import (
	"fmt"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/units"
)

// The check on real workers needs at most checkWorkers of them, and has a steady window of at most checkTime.
const checkWorkers, checkTime = 4, time.Hour

func (s *sizer) commands(c *candidate) *sizing.Commands {
	cluster := c.pools(c.workers)
	spec, roles := c.with(cluster), []route.Role{route.Colocated}
	hosts := hostFlags("worker", 1, cluster.all)
	if c.Disaggregated {
		roles, hosts = []route.Role{route.Prefill, route.Decode}, hostFlags("prefill", 1, cluster.prefill)+hostFlags("decode", cluster.prefill+1, cluster.all)
	}
	commands := &sizing.Commands{Check: s.check(c)}
	for _, role := range roles {
		commands.Serve = append(commands.Serve, units.ShellLine(spec.ServeCommand(role)))
	}
	if flags, deployable := spec.Cluster.Routing.RouterFlags(c.Disaggregated); flags != nil && deployable {
		commands.Router = flags
	} else {
		commands.Router = []string{units.ShellLine(spec.ProxyCommand()) + hosts}
	}
	if b := c.basis; b == nil || b.Kind != worker.Fitted || b.Beyond {
		commands.Fit = units.ShellLine(spec.FitCommand())
	}
	return commands
}

// hostFlags names the hosts from first to last. Bash and zsh expand the braces.
func hostFlags(flag string, first, last int) string {
	if first == last {
		return fmt.Sprintf(" --%s=gpu%d:8000", flag, first)
	}
	return fmt.Sprintf(" --%s=gpu{%d..%d}:8000", flag, first, last)
}

// check plays a few workers' share of the load on real ones and in virtual time, with the same arrivals.
func (s *sizer) check(c *candidate) []string {
	serving := c.variant()
	serving.lost = 0
	whole := serving.pools(c.workers - c.spares())
	few := serving.pools(min(whole.all, checkWorkers))
	share := float64(few.all-few.prefill) / float64(whole.all-whole.prefill)
	if c.Disaggregated {
		share = min(share, float64(few.prefill)/float64(whole.prefill))
	}
	spec := serving.with(few)
	for _, key := range []string{"users", "trace-users", "event", "startup"} {
		spec.Unset(key)
	}
	windows := spec.Windows()
	for key, value := range map[string]string{
		"rate": strconv.FormatFloat(share*spec.Rate, 'g', 3, 64), "max-context": strconv.Itoa(spec.MaxContext),
		"duration": min(windows.Steady, checkTime).String(), "warmup": min(windows.Warmup, checkTime/4).String(), "drain": min(windows.Drain, checkTime/12).String(),
	} {
		_ = spec.Set(key, value) // each is a number or a duration
	}
	spec.Seed = spec.LongRun(spec.MaxContext).SeedAt(&spec, 0, likely)
	spec.Give("seed")
	return []string{
		units.ShellLine(append(spec.OnRealWorkers(), "--out=runs/real")),
		units.ShellLine(append(spec.CommandLine(), "--out=runs/predicted")),
		"turnload compare runs/predicted --vs runs/real",
	}
}
