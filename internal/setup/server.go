package setup

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
)

// Client returns what the client of a resolved set-up is told. It has no endpoints if the run starts its own cluster.
func (s *Settings) Client() client.Config {
	config := client.Config{
		Endpoints: s.Endpoints, API: s.API, Server: s.Dialect, Model: s.Model, MaxContext: s.MaxContext, VocabSize: s.VocabSize, Tools: s.Tools,
		APIKey: s.APIKey, KeySource: s.keySource, Headers: s.Headers, ExtraBody: s.ExtraBody, Timeout: duration(s.TimeoutS), TLS: s.tls,
		SessionHeader: s.SessionHeader, EchoHeader: s.EchoHeader, WorkerHeader: s.WorkerHeader,
	}
	for _, address := range s.Addresses() {
		config.Redact = append(config.Redact, client.URLSecrets(address)...) // the proxy relays what a worker says
	}
	for _, target := range s.ScrapeTargets() {
		config.Redact = append(config.Redact, client.URLSecrets(target.Endpoint)...)
	}
	return config
}

// Wait returns how long to poll for a server that is starting.
func (s *Settings) Wait() time.Duration { return duration(s.WaitS) }

func (s *Setup) resolveServer(getenv func(string) string) error {
	var tlsErr error
	s.tls, tlsErr = s.ReadTLS()
	errs, recipients := []error{tlsErr}, s.Addresses()
	for _, text := range s.Scrape {
		target, err := scrape.ParseTarget(text)
		if err != nil {
			errs = append(errs, fmt.Errorf("--scrape: %w", err))
		}
		if s.ScrapeAuth {
			recipients = append(recipients, target.Endpoint)
		}
	}
	if s.IsGiven("api-key") {
		s.keySource = "--api-key"
	} else if !s.BuiltIn() {
		s.APIKey, s.keySource = client.KeyFromEnvironment(getenv, recipients, !s.Insecure)
	}
	config := s.Client()
	s.API = config.APIName()
	if dialect, err := wire.ParseServer(s.Dialect); err == nil { // Validate reports a faulty one
		s.Dialect = string(dialect)
	}
	return errors.Join(append(errs, config.Validate())...)
}

// UseServer fills in what a set-up left to the server, and the addresses of those that the run has started.
func (s *Settings) UseServer(found client.Discovery, scraped []scrape.Target) {
	config := &found.Config
	s.Endpoints, s.Dialect, s.Model, s.MaxContext, s.VocabSize = found.Endpoints, config.Server, config.Secrets().Clean(config.Model), config.MaxContext, config.VocabSize
	s.Scrape = nil
	for _, target := range scraped {
		s.Scrape = append(s.Scrape, target.String())
	}
}

// splitURLLists gives each URL of a list such as a:1,b:2 a value of its own, as if its flag had been repeated.
func (s *Setup) splitURLLists() error {
	for _, f := range table() {
		secret := f.tag.Get("secret")
		if secret != "url" && secret != "scrape" {
			continue
		}
		var all []string
		for _, list := range s.Values(f) {
			urls, err := transport.SplitURLs(list)
			if err != nil {
				return fmt.Errorf("--%s: %w", f.Key, err)
			}
			if secret == "scrape" {
				spreadRoles(urls)
			}
			all = append(all, urls...)
		}
		f.setList(s, all)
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

// OwnURLs returns the user's own servers: the endpoints, or the workers behind the run's proxy.
func (s *Settings) OwnURLs() []string {
	if s.Cluster != nil && s.Cluster.Real != nil {
		return s.Cluster.Real.URLs
	}
	return s.Endpoints
}

// Addresses returns those, to which requests take the key and the headers.
func (s *Settings) Addresses() (addresses []transport.Endpoint) {
	for _, url := range s.OwnURLs() {
		if address, err := transport.ParseURL(url); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// DescribeKey says that a key is sent, and where it comes from. It is empty if none is.
func (s *Settings) DescribeKey() string { return new(s.Client()).DescribeKey(s.Addresses()) }

// ScrapeTargets returns the pages that --scrape names.
func (s *Settings) ScrapeTargets() (targets []scrape.Target) {
	for _, text := range s.Scrape {
		target, _ := scrape.ParseTarget(text) // Resolve reports a faulty one
		target.TLS = s.tls
		// A URL with credentials of its own keeps them.
		if target.Endpoint.User == nil && (s.ScrapeAuth || target.IsAt(s.Addresses())) {
			target.Headers = s.scrapeHeaders()
		}
		targets = append(targets, target)
	}
	return targets
}

// MetricsPages returns the ScrapeTargets or, if there are none, the page of each of OwnURLs, which need not exist.
func (s *Settings) MetricsPages() (pages []scrape.Target) {
	if len(s.Scrape) > 0 {
		return s.ScrapeTargets()
	}
	for _, url := range s.OwnURLs() {
		if endpoint, err := transport.ParseEndpoint(url); err == nil {
			endpoint.Path += "/metrics"
			pages = append(pages, scrape.Target{Endpoint: endpoint, TLS: s.tls, Headers: s.scrapeHeaders()})
		}
	}
	return pages
}

// scrapeHeaders returns the key and the extra headers, for a /metrics that asks for them.
func (s *Settings) scrapeHeaders() (headers []wire.Header) {
	key := s.APIKey
	for _, text := range s.Headers {
		name, value, _ := strings.Cut(text, ":") // Resolve refuses any other form
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if strings.EqualFold(name, "Authorization") {
			key = ""
		}
		if value != "" {
			headers = append(headers, wire.Header{Name: name, Value: value})
		}
	}
	if key != "" {
		headers = append(headers, wire.Header{Name: "Authorization", Value: "Bearer " + strings.TrimSpace(key)})
	}
	return headers
}

// Trust says whom to trust over https.
type Trust struct {
	CACert   string `json:"ca_cert,omitempty" flag:"ca-cert" arg:"file" path:"true" help:"trust the certificates in this PEM file instead of the system's"`
	Insecure bool   `json:"insecure,omitempty" flag:"insecure" help:"do not verify the server's certificate"`
}

// ReadTLS returns the settings for a TLS client.
func (t Trust) ReadTLS() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: t.Insecure}
	if t.CACert == "" {
		return config, nil
	}
	certificates, err := os.ReadFile(t.CACert)
	if err != nil {
		return nil, fmt.Errorf("--ca-cert: %w", err)
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("--ca-cert: %s holds no PEM certificate", t.CACert)
	}
	return config, nil
}
