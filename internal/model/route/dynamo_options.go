package route

import (
	"strconv"
	"strings"
	"time"
)

const dynamoEventsOption = "use_kv_events"

// dynamoOptions are those of Dynamo's KvRouterConfig that the model follows.
type dynamoOptions struct {
	credit, decay, hostWeight, diskWeight    float64
	prefillScale, requestWeight, temperature float64
	tracksPrefill, tracksBlocks, assumeReuse bool

	events, lru               bool
	ttl, predictedTTL, pinTTL time.Duration

	// flags are the frontend's for the options that were changed.
	flags []string
}

func readDynamoOptions(o *options) (d dynamoOptions) {
	const most, year = 1e9, 365 * 24 * time.Hour
	flagOf := make(map[string]string)
	// named returns an option's name in the configuration. That of its flag is taken too.
	named := func(name, flag string) string {
		flagOf[name] = flag
		o.alias(name, flag)
		return name
	}
	d.credit = o.number(named("overlap_score_credit", "router-kv-overlap-score-credit"), 1, 0, most, "credit for a block in the worker's pool")
	d.decay = o.number(named("overlap_score_credit_decay", "router-kv-overlap-score-credit-decay"), 0, 0, most, "how fast pending prefill wears that credit down")
	d.hostWeight = o.number(named("host_cache_hit_weight", "router-host-cache-hit-weight"), 0.75, 0, 1, "credit for a further block in host memory")
	d.diskWeight = o.number(named("disk_cache_hit_weight", "router-disk-cache-hit-weight"), 0.25, 0, 1, "credit for a further block in the external store")
	d.prefillScale = o.number(named("prefill_load_scale", "router-prefill-load-scale"), 1, 0, most, "cost of a block to prefill, in active blocks")
	d.requestWeight = o.number(named("decode_active_request_weight", "router-decode-active-request-weight"), 0, 0, most, "cost of an open request, in active blocks")
	d.temperature = o.number(named("router_temperature", "router-temperature"), 0, 0, most, "above 0, draw the worker by a softmax of the costs")
	d.tracksPrefill = o.flag(named("router_track_prefill_tokens", "router-track-prefill-tokens"), true, "count the tokens to prefill")
	d.tracksBlocks = o.flag(named("router_track_active_blocks", "router-track-active-blocks"), true, "count the blocks of open prompts")
	d.assumeReuse = o.flag(named("router_assume_kv_reuse", "router-assume-kv-reuse"), true, "count a block that open prompts share once")
	d.events = o.flag(named(dynamoEventsOption, "router-kv-events"), true, "index by KV events, which only --virtual has")
	d.predictedTTL = o.duration(named("router_predicted_ttl_secs", "router-predicted-ttl-secs"), 0, 0, year, "with events: also note each prompt at dispatch, for so long")
	d.ttl = o.duration(named("router_ttl_secs", "router-ttl-secs"), 2*time.Minute, 0, year, "without events: how long a prompt is taken to stay cached")
	d.lru = o.choice(named("router_approximate_cache_policy", "router-approximate-cache-policy"), []string{"ttl", "lru"}, "without events: how prompts are forgotten") == "lru"
	o.alias("session_affinity", "session_affinity_ttl_secs")
	d.pinTTL = o.duration(named("session_affinity", "router-session-affinity-ttl-secs"), 0, 0, year, "pin a session to its worker until it has been idle so long")

	if d.pinTTL%time.Second != 0 {
		o.refuse("session_affinity must be whole seconds, not %v", d.pinTTL)
	}
	if d.predictedTTL > 0 && !d.events {
		o.refuse("router_predicted_ttl_secs needs KV events: --virtual, and use_kv_events=true")
	}
	if d.lru && d.events {
		o.refuse("router_approximate_cache_policy=lru needs use_kv_events=false")
	}
	if o.isGiven("router_ttl_secs") && d.events {
		o.refuse("router_ttl_secs needs use_kv_events=false")
	}
	for _, name := range []string{"router_queue_threshold", "router_queue_policy"} {
		if o.isGiven(name) {
			o.refuse("%s is not modelled: Dynamo's queue holds requests back, and turnload's router sends each on at once", name)
		}
	}
	for _, option := range o.changed() {
		d.flags = append(d.flags, dynamoFlag(flagOf[option.Name], option.Value))
	}
	return d
}

// dynamoFlag spells a changed option as the frontend takes it. Every switch is on by default.
func dynamoFlag(flag, value string) string {
	if value == "false" {
		return "--no-" + flag
	}
	if duration, err := time.ParseDuration(value); err == nil {
		value = strconv.FormatFloat(duration.Seconds(), 'f', -1, 64)
	}
	return "--" + flag + " " + value
}

func (d *dynamoOptions) deployment() string {
	return strings.Join(append([]string{"python -m dynamo.frontend --router-mode kv"}, d.flags...), " ")
}
