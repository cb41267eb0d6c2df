// Package probe tells, from a few dozen small requests, whether a server is fit
// to be measured and whether its prefix cache works.
//
// It has no model of any cache. A finding states what was seen, and where that
// settles nothing it says so.
package probe

import (
	"cmp"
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

// because returns a Finding that checks.findings has yet to name.
func (r Result) because(format string, args ...any) Finding {
	return Finding{Result: r, Detail: fmt.Sprintf(format, args...)}
}

// checks holds the finding of each check.
type checks struct {
	streams, exactLength, tokenIDs, reportsCached, prefixReuse, boundaries, decodeReuse, storeLoads Finding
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

	if p.contextLimit() < minContext {
		return nil, fmt.Errorf("a context of %d tokens is too short for the probe's prompts; check --max-context", config.MaxContext)
	}
	var found checks
	switch first := p.send(ctx, p.freshPrompt(shortPrompt), 1); {
	case first.answered():
		if p.api.TakesMessages() {
			p.overhead = max(0, first.Usage.Prompt-shortPrompt)
		}
		found = p.checkAll(ctx)
	case p.refusesIDs(ctx, first):
		found.tokenIDs = Fail.because("If the server takes no prompt of token ids, use --api chat; if its vocabulary is small, --vocab-size. "+
			"It refused the first request: %s", first.Message)
	case first.Kind == metrics.KindProtocol && first.HTTPStatus != 0, first.Kind == metrics.KindTruncated, first.Kind == metrics.KindStreamError:
		found.streams = Fail.because("The answer is not a complete stream of events: %s", first.Message)
	case ctx.Err() == nil:
		return nil, fmt.Errorf("the first request failed: %s", first.Message)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return found.findings(len(targets) > 0), nil
}

// refusesIDs reports whether a request failed because its prompt was token ids. Gateways answer that with
// any status, so if neither status nor message tells, it tries the chat API.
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
	return p.sendWith(ctx, chat, text, 1).answered()
}

func (p *prober) checkAll(ctx context.Context) (found checks) {
	before := p.readCounters(ctx)
	streams := p.checkStreams(ctx)
	found.streams = cmp.Or(p.checkDelayedACK(ctx), streams)
	found.exactLength = p.checkLengths(ctx)
	found.tokenIDs = p.checkTokenIDs()
	turns := p.playFollowUp(ctx)
	repeats := p.playRepeats(ctx, turns)
	found.reportsCached = p.checkReportsCached(turns)
	found.prefixReuse = checkPrefixReuse(turns, repeats)
	found.boundaries = checkBoundaries(repeats)
	if len(p.targets) > 0 {
		found.decodeReuse = p.checkDecodeReuse(ctx, turns.first.length)
		found.storeLoads = checkStoreLoads(before, p.readCounters(ctx))
	}
	return found
}

func (found checks) findings(scraped bool) (findings []Finding) {
	add := func(check string, f Finding) {
		f = cmp.Or(f, Unknown.because("Not tried, since the first request failed."))
		findings = append(findings, Finding{check, f.Result, f.Detail})
	}
	add("streams", found.streams)
	add("exact_length", found.exactLength)
	add("token_ids", found.tokenIDs)
	add("reports_cached_tokens", found.reportsCached)
	add("prefix_reuse", found.prefixReuse)
	add("boundaries", found.boundaries)
	if scraped {
		add("decode_reuse", found.decodeReuse)
		add("store_loads", found.storeLoads)
	}
	return findings
}
