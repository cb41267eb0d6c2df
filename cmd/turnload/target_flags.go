package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/wire/transport"
)

// targetFlags say where requests go and what they carry.
type targetFlags struct {
	set        *pflag.FlagSet
	target     run.Server
	scrape     []string
	scrapeAuth bool
	tls        tlsFlags
	cluster    clusterFlags
}

func (f *targetFlags) register(set *pflag.FlagSet) {
	f.set = set
	underHeading(set, "Server", func(set *pflag.FlagSet) {
		t := &f.target
		set.StringArrayVar(&t.Endpoints, "endpoint", nil, "`URL` of an LLM server or router; repeat the flag or list several (default: the built-in simulator)")
		set.StringVar(&t.API, "api", "", "the `API`: completions sends token ids; chat, messages and responses send text (default: by the endpoint's route, else completions)")
		set.IntVar(&t.Tools, "tools", 0, "define `N` tools, and send each turn's new input as the result of a call")
		set.StringVar(&t.Server, "server", "", "the server's `dialect`: vllm, sglang, llamacpp, trtllm, dynamo or openai (default: from /v1/models, else vllm)")
		set.StringVar(&t.Model, "model", "", "model `name` (default: from /v1/models)")
		set.IntVar(&t.MaxContext, "max-context", 0, "context limit in `tokens` (default: from /v1/models)")
		set.IntVar(&t.VocabSize, "vocab-size", 0, "draw token ids below `N` (default 32000, or the server's if smaller)")
		set.DurationVar(&t.Wait, "wait", 0, "poll this long for a server that is starting")
		set.DurationVar(&t.Timeout, "timeout", client.DefaultTimeout, "time limit of one request")
		set.StringVar(&t.APIKey, "api-key", "", "bearer `key`, or '' for none (default: $TURNLOAD_API_KEY, or $OPENAI_API_KEY for api.openai.com)")
		set.StringArrayVar(&t.Headers, "header", nil, "extra header, as `Name:value`; repeatable")
		set.StringVar(&t.ExtraBody, "extra-body", "", "`JSON` object of extra fields for every request")
		set.StringVar(&t.SessionHeader, "session-header", "", "also send the session id as this `header`")
		set.StringVar(&t.EchoHeader, "echo-header", "", "on later turns, send back this `header` of the router's answer")
		set.StringVar(&t.WorkerHeader, "worker-header", "", "read the worker's name from this `header` (default X-Routed-Instance)")
		f.tls.register(set)
		set.StringArrayVar(&f.scrape, "scrape", nil, "sample a worker's Prometheus metrics at `[prefill=|decode=]URL`; repeat the flag or list several")
		set.BoolVar(&f.scrapeAuth, "scrape-auth", false, "send the key and --header to every --scrape, not only to those at a server's own host and port")
	})
	underHeading(set, "Without --endpoint", f.cluster.register)
}

// server validates the flags and returns what they describe.
func (f *targetFlags) server() (run.Server, error) {
	if err := f.splitLists(); err != nil {
		return f.target, usage(err)
	}
	s := f.target
	s.API = s.APIName()
	var tlsErr error
	s.TLS, tlsErr = f.tls.config()
	errs := []error{
		notEmpty(f.set, "endpoint", "api", "server"),
		inRange(f.set, "max-context", s.MaxContext, 2, 1<<30),
		inRange(f.set, "wait", s.Wait, 0, longestTime),
		inRange(f.set, "timeout", s.Timeout, 1e6, longestTime),
		f.cluster.describe(&s, f.tls),
		tlsErr,
	}
	for _, text := range f.scrape {
		target, err := scrape.ParseTarget(text)
		if err != nil {
			errs = append(errs, fmt.Errorf("--scrape: %w", err))
		}
		target.TLS = s.TLS
		s.Scrape, s.Redact = append(s.Scrape, target), append(s.Redact, client.URLSecrets(target.Endpoint)...)
	}
	f.chooseKey(&s)
	for i, target := range s.Scrape {
		// A URL with credentials of its own keeps them.
		if target.Endpoint.User == nil && (f.scrapeAuth || target.IsAt(s.Addresses())) {
			s.Scrape[i].Headers = s.ScrapeHeaders()
		}
	}
	return s, usage(errors.Join(append(errs, s.Validate())...))
}

func (f *targetFlags) chooseKey(s *run.Server) {
	if f.set.Changed("api-key") {
		s.KeySource = "--api-key"
		return
	} else if s.BuiltIn() {
		return
	}
	recipients := s.Addresses()
	for _, target := range s.Scrape {
		if f.scrapeAuth {
			recipients = append(recipients, target.Endpoint)
		}
	}
	s.APIKey, s.KeySource = client.KeyFromEnvironment(os.Getenv, recipients, !f.tls.insecure)
}

// splitLists gives each URL of a list such as a:1,b:2 a value of its own, as if its flag had been repeated.
func (f *targetFlags) splitLists() error {
	for _, name := range []string{"endpoint", "worker", "prefill", "decode", "scrape"} {
		var values []string
		for _, list := range valuesOf(f.set.Lookup(name)) {
			urls, err := transport.SplitURLs(list)
			if err != nil {
				return fmt.Errorf("--%s: %w", name, err)
			}
			if name == "scrape" {
				spreadRoles(urls)
			}
			values = append(values, urls...)
		}
		_ = f.set.Lookup(name).Value.(pflag.SliceValue).Replace(values) // a list of strings takes any
	}
	return nil
}

// spreadRoles makes prefill=a,b name two prefill workers.
func spreadRoles(list []string) {
	role := ""
	for i, text := range list {
		if target, _ := scrape.ParseTarget(text); target.Role != "" { // a faulty one is reported later
			role = target.Role + "="
		} else {
			list[i] = role + text
		}
	}
}
