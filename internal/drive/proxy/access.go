package proxy

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

// These match a path as it is sent on, so that no other spelling can lead a server elsewhere.
var (
	modelPosts = regexp.MustCompile(`^(/v1)?/(completions|chat/completions|messages(/count_tokens)?|responses(/compact|/input_tokens)?|embeddings|tokenize|detokenize)$`)
	modelGets  = regexp.MustCompile(`^(/v1)?/models((/|%2[Ff])[[:alnum:]][\w.:@-]*)*$`)
)

// mayUseCredentials reports whether a request gets the server's credentials: it must be one for the model.
func mayUseCredentials(call *serve.Call) bool {
	header, path := &call.Request.Header, call.Request.URI().PathOriginal()
	// Some servers let these replace the method or the path.
	overrides := []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url"}
	if call.FromWebPage() || slices.ContainsFunc(overrides, func(name string) bool { return len(header.Peek(name)) > 0 }) {
		return false
	}
	return (header.IsPost() && modelPosts.Match(path)) || ((header.IsGet() || header.IsHead()) && modelGets.Match(path))
}

// lendCredentials gives a request those of the server's URL, and the Key, if it may use them.
func (s *Serving) lendCredentials(call *serve.Call, request *transport.Request) {
	request.UseCredentials = mayUseCredentials(call)
	if !request.UseCredentials || s.Key == "" || call.Header("Authorization")+call.Header("X-Api-Key")+call.Header("Api-Key") != "" {
		return
	}
	*request = withHeader(*request, "Authorization", s.authorization())
	if strings.Contains(request.Route, "/messages") && s.authorization() != s.Key {
		*request = withHeader(*request, "X-Api-Key", s.Key) // the only one that Anthropic reads
	}
}

func (s *Serving) authorization() string {
	if s.Key == "" || strings.Contains(s.Key, " ") {
		return s.Key
	}
	return "Bearer " + s.Key
}

// refuseState answers a request for a state route that its caller may not see, and reports whether it did.
// It tells the size of the shadow cache's blocks, if any, which a run elsewhere checks.
func (s *Serving) refuseState(call *serve.Call, blockSize int) bool {
	if !slices.Contains([]string{breakdownRoute, snapshotsRoute, StateRoute}, call.Path()) || s.ExposeState || call.IsLocal() {
		return false
	}
	type reason struct {
		Message string `json:"message"`
	}
	serve.SendJSON(call, struct {
		Error     reason `json:"error"`
		BlockSize int    `json:"block_size,omitempty"`
	}{reason{call.Path() + " answers loopback only, since the proxy's state names its clients' sessions; ask on its machine, or start it with --expose-state"}, blockSize})
	call.Response.SetStatusCode(http.StatusForbidden)
	return true
}
