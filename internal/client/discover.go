package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/internal/workload/prompt"
)

const (
	discoveryTimeout = 15 * time.Second
	discoveryPause   = 250 * time.Millisecond
)

// errNotUp marks a failure that may pass when the server has started.
var errNotUp = errors.New("is the server up? --wait polls for one that is starting")

// A Discovery is what the endpoints say of themselves.
type Discovery struct {
	// Config is the given one, with the API, server, model, context limit and
	// vocabulary filled in where it left them open.
	Config Config
	// Endpoints are the URLs, without secrets.
	Endpoints []string
	// Listed are the models that they serve. Limits holds the context limits that they state, unless the Config has one.
	Listed []string
	Limits map[string]int
	// Simulated reports that an endpoint is turnload's simulator.
	Simulated bool
	// Bases are what simulators say of their workers, as JSON.
	Bases []string
	// Guessed reports that neither the user nor a server named the dialect, so vLLM's is assumed.
	Guessed bool
	// Notes say what else was assumed, and which flag settles it.
	Notes []string
}

// Discover asks every endpoint for its models. It polls for up to wait while
// one cannot be reached, is still loading, or is a router with no worker yet.
func Discover(ctx context.Context, config Config, wait time.Duration) (Discovery, error) {
	c, err := New(config, false)
	if err != nil {
		return Discovery{}, err
	}
	defer c.Close()
	found := Discovery{Config: config, Endpoints: c.Endpoints(), Limits: map[string]int{}}
	deadline := time.Now().Add(wait)
	for i, url := range found.Endpoints {
		models, err := c.awaitModels(ctx, i, deadline)
		if err == nil {
			err = found.add(models, config, c.secrets)
		}
		if err != nil {
			return Discovery{}, fmt.Errorf("%s: %s", url, c.secrets.Hide(err.Error()))
		}
	}
	found.Guessed = found.Config.Server == ""
	server, _ := found.Config.server() // New has validated it
	found.Config.Server, found.Config.API = string(server), c.api.Name()
	found.Config.VocabSize = cmp.Or(found.Config.VocabSize, prompt.DefaultVocabSize)
	return found, nil
}

func (c *Client) awaitModels(ctx context.Context, endpoint int, deadline time.Time) ([]openai.Model, error) {
	for {
		models, err := c.models(ctx, endpoint)
		empty := errors.Is(err, openai.ErrNoModels)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case (empty || errors.Is(err, errNotUp)) && time.Now().Before(deadline):
			time.Sleep(discoveryPause)
		case empty:
			return nil, nil // it may answer requests all the same
		default:
			return models, err
		}
	}
}

// models returns what an endpoint lists, which is nothing if it has no such route.
func (c *Client) models(ctx context.Context, endpoint int) ([]openai.Model, error) {
	ctx, cancel := context.WithTimeout(ctx, min(discoveryTimeout, max(c.config.Timeout, time.Second)))
	defer cancel()
	request := &transport.Request{Route: openai.RouteModels, Headers: c.headers[endpoint], Close: true}
	status, body, err := c.pools[endpoint].Fetch(ctx, request, 16<<20)
	switch {
	case transport.IsClientLimit(err):
		return nil, fmt.Errorf("the client is out of file descriptors or ports: %w", err)
	case errors.Is(err, transport.ErrHeaderTooLong):
		return nil, err
	case connectAdvice(err) != "":
		return nil, errors.New(c.secrets.Clean(err.Error()) + connectAdvice(err)) // it may quote a certificate
	case err != nil:
		return nil, fmt.Errorf("%w; %w", err, errNotUp)
	case status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout:
		return nil, fmt.Errorf("%s; %w", c.describeStatus(status, body), errNotUp)
	// With a model given, a key that may generate but not list is good enough.
	case status == http.StatusUnauthorized && c.config.Model == "":
		return nil, fmt.Errorf("%s [turnload: %s]", c.describeStatus(status, body), c.keyAdvice(endpoint, status))
	case status != http.StatusOK:
		return nil, nil
	}
	models, err := openai.ParseModels(body)
	if errors.Is(err, openai.ErrNoModels) {
		return nil, err
	}
	return models, nil // any other page is treated like a 404
}

func (c *Client) describeStatus(status int, body []byte) string {
	return fmt.Sprintf("HTTP %d: %s", status, c.secrets.cleanMessage(wire.ErrorMessage(body)))
}

// add fills in what the user left open, from one endpoint's models.
func (d *Discovery) add(models []openai.Model, given Config, secrets Secrets) error {
	if len(models) == 0 {
		return nil
	}
	for _, m := range models {
		d.Listed = append(d.Listed, m.ID)
		if given.MaxContext == 0 && m.MaxContext > 0 {
			d.Limits[m.ID] = min(m.MaxContext, cmp.Or(d.Limits[m.ID], m.MaxContext))
		}
	}
	config := &d.Config
	config.Model = cmp.Or(config.Model, models[0].ID)
	index := slices.IndexFunc(models, func(m openai.Model) bool { return m.ID == config.Model })
	if index < 0 && given.Model == "" {
		return fmt.Errorf("it serves %q, and an earlier endpoint %q; name one with --model",
			secrets.Clean(models[0].ID), secrets.Clean(config.Model))
	}
	model := models[max(0, index)]
	d.Simulated = d.Simulated || model.Simulated
	if model.Basis != "" {
		d.Bases = append(d.Bases, model.Basis)
	}
	if config.Server == "" && model.LiteLLM {
		d.Notes = append(d.Notes, "LiteLLM lists every model as OpenAI's, whose replies cannot be forced to their length; "+
			"if vLLM or SGLang is behind it, give --server vllm --api chat")
	}
	if given.Model == "" && config.Model == "unknown" && len(d.Notes) == 0 {
		d.Notes = append(d.Notes, `the router does not know its workers' model and lists "unknown"; give --model`)
	}
	config.Server = cmp.Or(config.Server, string(model.Server))
	if given.MaxContext == 0 && model.MaxContext > 0 {
		config.MaxContext = min(model.MaxContext, cmp.Or(config.MaxContext, model.MaxContext))
	}
	if given.VocabSize == 0 && model.VocabSize >= prompt.MinVocabSize {
		config.VocabSize = min(model.VocabSize, cmp.Or(config.VocabSize, prompt.DefaultVocabSize))
	}
	return nil
}
