// Package backend is all that the session loop knows of a server: something
// that takes one request and says how it went.
package backend

import (
	"context"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/workload/prompt"
)

// A Backend serves the requests of one run.
type Backend interface {
	// Open is called once, before any request.
	Open(ctx context.Context, options Options) (Info, error)
	// Do returns when the request has ended. The end of ctx cancels it. Many
	// tasks call it at once, and the result's times are on their clock.
	Do(ctx context.Context, req *Request) *client.Result
}

// Options describe the run that a Backend is opened for.
type Options struct {
	// Salt fixes the tokens of any request that the backend makes up, and
	// SessionTag starts its session id.
	Salt, SessionTag string
	// ReplyIDs reports that some request will want the ids of its reply. They
	// cost a server time.
	ReplyIDs bool
	// AtOnce is how many requests are known to leave together at the start.
	AtOnce int
}

// Info describes an open Backend.
type Info struct {
	// Endpoints are the names that records give them. There is at least one.
	Endpoints []string
	// MaxContext bounds a prompt and its reply, unless it is 0.
	MaxContext int
	// Chat is how the server counts messages, or nil if it takes token ids.
	Chat *prompt.Chat
}

// A Request is one turn. Its Endpoint is an index into Info.Endpoints. A Backend must call
// OnDispatch once, as the request leaves, and OnFirstToken when a token comes. Neither waits.
type Request struct {
	client.Request
	// Prompt hides the client's, which only the HTTP backend needs to build.
	Prompt *prompt.Prompt
}
