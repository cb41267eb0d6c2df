package serve

import (
	"net"
	"testing"

	"github.com/valyala/fasthttp"
)

func TestLoopbackRefusesWhatAWebPageCouldSend(t *testing.T) {
	listener, _ := start(t, Server{Handler: streamHello, AllowedHosts: []string{"LLM.example.com"}})
	for fields, want := range map[string]int{
		"Host: 127.0.0.1:9400":            200,
		"Host: [::1]:9400":                200,
		"Host: LOCALHOST.:9400":           200,
		"Host: gpu1":                      200,
		"Host: host.docker.internal:9400": 200,
		"Host: llm.example.com:443\r\nOrigin: https://llm.example.com":             200,
		"Host: localhost\r\nSec-Fetch-Mode: cors":                                  200, // Node's fetch
		"Host: localhost\r\nOrigin: http://localhost:3000":                         200,
		"Host: localhost\r\nOrigin: vscode-file://vscode-app":                      200,
		"Host: other.example:9400":                                                 403,
		"Host: localhost.other.example":                                            403,
		"Host: 127.0.0.1.other.example":                                            403,
		"Host: localhost\r\nOrigin: https://other.example":                         403,
		"Host: localhost\r\nOrigin: http://192.0.2.1":                              403,
		"Host: localhost\r\nOrigin: null":                                          403,
		"Host: localhost\r\nSec-Fetch-Site: cross-site":                            403,
		"Host: other.example\r\nOrigin: http://other.example\r\nContent-Length: 9": 403,
	} {
		if got := connect(t, listener).ask("GET / HTTP/1.1\r\n" + fields + "\r\n\r\n").StatusCode; got != want {
			t.Errorf("%q gave %d, want %d", fields, got, want)
		}
	}
}

type peerAt struct {
	net.Conn
	ip string
}

func (p peerAt) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(p.ip)} }

func TestOnlyProgramsOfThisMachineAreLocal(t *testing.T) {
	for _, c := range []struct {
		peer, name, value string
		want              bool
	}{
		{"127.0.0.1", "Host", "localhost", true},
		{"::1", "Host", "localhost", true},
		{"::ffff:127.0.0.1", "Host", "localhost", true},
		{"192.0.2.1", "Host", "localhost", false},
		{"192.0.2.1", "X-Forwarded-For", "127.0.0.1", false},
		{"127.0.0.1", "X-Forwarded-For", "192.0.2.1", false},
		{"127.0.0.1", "Host", "other.example", false},
		{"127.0.0.1", "Origin", "https://other.example", false},
	} {
		call := Call{server: new(Server), Request: new(fasthttp.Request), conn: &conn{Conn: peerAt{ip: c.peer}}}
		if call.Request.Header.Set(c.name, c.value); call.IsLocal() != c.want {
			t.Errorf("%+v is wrong", c)
		}
	}
}
