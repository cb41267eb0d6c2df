// Package probe tells, from a few dozen small requests, whether a server is fit
// to be measured and whether its prefix cache works.
//
// It has no model of any cache. A finding states what was seen, and where that
// settles nothing it says so.
package probe

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/metrics"
)

// A Result is the outcome of one check.
type Result string

// The results.
const (
	Pass    Result = "pass"
	Fail    Result = "fail"
	Unknown Result = "unknown"
)

// A Finding is a check's result, with the evidence and what to change.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
}

type outcome struct {
	result Result
	detail string
}

func (r Result) because(format string, args ...any) outcome {
	return outcome{r, fmt.Sprintf(format, args...)}
}

// outcomes holds one outcome for each check.
type outcomes struct {
	streams, exactLength, tokenIDs, reportsCached, prefixReuse, boundaries, decodeReuse, storeLoads outcome
}

// A prober sends one request at a time, all in one session, so that a router keeps them together.
type prober struct {
	config  client.Config
	server  wire.Server
	api     wire.API
	client  *client.Client
	targets []scrape.Target
	session string
	echo    string

	// history is every exchange so far, and overhead the tokens that a chat template adds.
	history  []exchange
	overhead int
}

// Run probes the first endpoint of a Config that client.Discover has filled in.
// With targets it also checks what the workers' counters show. It returns an
// error, and no findings, if the server takes no request at all.
func Run(ctx context.Context, config client.Config, targets []scrape.Target) ([]Finding, error) {
	c, err := client.New(config, true)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	p := &prober{config: config, server: wire.Server(config.Server), api: c.API(), client: c, targets: targets, session: "probe-" + rand.Text()}

	if p.room() < leastRoom {
		return nil, fmt.Errorf("a context of %d tokens is too short for the probe's prompts; check --max-context", config.MaxContext)
	}
	var v outcomes
	switch first := p.ask(ctx, p.fresh(shortPrompt), 1); {
	case first.answered():
		if p.api.TakesMessages() {
			p.overhead = max(0, first.Usage.Prompt-shortPrompt)
		}
		v = p.checkAll(ctx)
	case p.refusesIDs(ctx, first):
		v.tokenIDs = Fail.because("If the server takes no prompt of token ids, use --api chat; if its vocabulary is small, --vocab-size. "+
			"It refused the first request: %s", first.Message)
	case first.Kind == metrics.KindProtocol && first.HTTPStatus != 0, first.Kind == metrics.KindTruncated, first.Kind == metrics.KindStreamError:
		v.streams = Fail.because("The answer is no whole stream of events: %s", first.Message)
	case ctx.Err() == nil:
		return nil, fmt.Errorf("the first request failed: %s", first.Message)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return v.findings(len(targets) > 0), nil
}

// refusesIDs reports that a request failed for its token ids. Gateways give
// that any status, so where neither status nor words tell, it tries chat.
func (p *prober) refusesIDs(ctx context.Context, e exchange) bool {
	switch {
	case p.api.TakesMessages():
		return false
	case wire.RefusesIDs(e.Message) || wire.RefusesVocabulary(e.Message):
		return true
	case e.HTTPStatus < http.StatusInternalServerError:
		return e.HTTPStatus == http.StatusBadRequest || e.HTTPStatus == http.StatusUnprocessableEntity
	}
	config := p.config
	config.API = openai.Chat{}.Name()
	chat, err := client.New(config, false)
	if err != nil {
		return false
	}
	defer chat.Close()
	text := input{length: shortPrompt, conversation: &wire.Conversation{Messages: []wire.Message{randomWords(shortPrompt)}}}
	return p.askThrough(ctx, chat, text, 1).answered()
}

func (p *prober) checkAll(ctx context.Context) (v outcomes) {
	before := p.readCounters(ctx)
	v.streams = p.checkStreams(ctx)
	if hold := p.findHold(ctx); hold.result != "" {
		v.streams = hold
	}
	v.exactLength = p.checkLengths(ctx)
	v.tokenIDs = p.checkTokenIDs()
	turns := p.playFollowUp(ctx)
	repeats := p.playRepeats(ctx, turns)
	v.reportsCached = p.checkReportsCached(turns)
	v.prefixReuse = checkPrefixReuse(turns, repeats)
	v.boundaries = checkBoundaries(repeats)
	if len(p.targets) > 0 {
		v.decodeReuse = p.checkDecodeReuse(ctx, turns.first.length)
		v.storeLoads = checkStoreLoads(before, p.readCounters(ctx))
	}
	return v
}

func (v outcomes) findings(scraped bool) (findings []Finding) {
	add := func(check string, v outcome) {
		if v.result == "" {
			v = Unknown.because("Not tried, since the first request failed.")
		}
		findings = append(findings, Finding{check, v.result, v.detail})
	}
	add("streams", v.streams)
	add("exact_length", v.exactLength)
	add("token_ids", v.tokenIDs)
	add("reports_cached_tokens", v.reportsCached)
	add("prefix_reuse", v.prefixReuse)
	add("boundaries", v.boundaries)
	if scraped {
		add("decode_reuse", v.decodeReuse)
		add("store_loads", v.storeLoads)
	}
	return findings
}
