package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// perfect starts a server with a perfect cache and puts its address in a
// variable: perfect NAME [refuses|sheds|tls]. One that refuses echoes the request's
// headers, and one that sheds turns away the prompts of odd length.
func perfect(ts *testscript.TestScript, _ bool, args []string) {
	handler := new(testenv.Perfect)
	server := httptest.NewUnstartedServer(handler)
	start := server.Start
	switch strings.Join(args[1:], " ") {
	case "tls":
		start = server.StartTLS
	case "sheds":
		handler.Before = func(w http.ResponseWriter, _ *http.Request, seen *testenv.Seen) bool {
			odd := len(seen.Prompt)%2 == 1
			if odd {
				http.Error(w, "busy", http.StatusTooManyRequests)
			}
			return odd
		}
	case "refuses":
		handler.Before = func(w http.ResponseWriter, r *http.Request, _ *testenv.Seen) bool {
			http.Error(w, fmt.Sprint("not with ", r.Header), http.StatusUnauthorized)
			return true
		}
	}
	start()
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.Listener.Addr().String())
}
