package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/turnload/turnload/internal/testenv"
)

// perfect starts a server with a perfect cache and puts its address in a
// variable: perfect NAME [refuses]. One that refuses echoes the request's headers.
func perfect(ts *testscript.TestScript, _ bool, args []string) {
	handler := new(testenv.Perfect)
	if len(args) > 1 {
		handler.Before = func(w http.ResponseWriter, r *http.Request, _ *testenv.Seen) bool {
			http.Error(w, fmt.Sprint("not with ", r.Header), http.StatusUnauthorized)
			return true
		}
	}
	server := httptest.NewServer(handler)
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.Listener.Addr().String())
}
