package main

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/wire/transport"
)

func TestOnlyTheUpstreamsKeyIsLentAndThatIsSaid(t *testing.T) {
	t.Setenv(client.KeyVariable, "hunter1")
	t.Setenv("OPENAI_API_KEY", "hunter1")
	for _, c := range []struct {
		variable, key, said string
		user                *url.Userinfo
	}{
		{said: "$TURNLOAD_API_KEY is not lent"},
		{variable: "hunter2\n", key: "hunter2", said: "Lending the key in $TURNLOAD_UPSTREAM_API_KEY to every caller"},
		{user: url.UserPassword("u", "hunter3"), said: "Lending the credentials"},
	} {
		t.Setenv(proxy.KeyVariable, c.variable)
		var serving proxy.Serving
		var said strings.Builder
		err := serving.Resolve(os.Getenv)
		sayLent(&said, serving.Key, transport.Endpoint{User: c.user})
		if err != nil || serving.Key != c.key || !strings.Contains(said.String(), c.said) || strings.Contains(said.String(), "hunter") {
			t.Errorf("%+v: the key is %q, %v, and it says %q", c, serving.Key, err, said.String())
		}
	}
}
