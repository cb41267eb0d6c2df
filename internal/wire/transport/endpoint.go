// Package transport sends HTTP/1.1 requests over connections that it owns,
// with fasthttp as the codec.
//
// Owning the connection is what a measuring client needs: a request can be
// cancelled at any point, nothing caps the number of connections or the length
// of a stream, a dead idle connection is noticed before use, and every read is
// timestamped before anything parses it. Proxy variables are ignored on purpose: a
// hop that nobody asked for would be measured as the server.
package transport

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// An Endpoint is where a server listens.
type Endpoint struct {
	TLS bool
	// Host is the host as the user wrote it, with its port if one was given.
	Host string
	// Path has no trailing slash, and is empty at the root.
	Path string
	// Query goes with every request. It may hold a key, so String omits it.
	Query string
	// User holds the URL's credentials, which String omits.
	User *url.Userinfo
	// Route is the usual route of the API that the URL names, if it names one.
	// Unversioned reports that the server has its routes without the "/v1".
	Route       string
	Unversioned bool
}

// ParseURL reads "host:port" or an http or https URL and keeps its whole path.
// Its errors never repeat the URL, which may hold a password.
func ParseURL(text string) (Endpoint, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil {
		return Endpoint{}, errors.New("not a URL; write it as http://host:port, and percent-encode any password")
	}
	// The parser would take part of such a password for the host or the path, which are shown.
	if _, rest, _ := strings.Cut(text, "://"); strings.ContainsAny(rest[:max(0, strings.LastIndexByte(rest, '@'))], "/?#") {
		return Endpoint{}, errors.New("the URL has an @ after a /, ? or #; percent-encode those in a password, and any other @ as %40")
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return Endpoint{}, fmt.Errorf("the scheme is %q, but must be http or https", u.Scheme)
	}
	if u.Hostname() == "" {
		return Endpoint{}, errors.New("the URL has no host; write it as http://host:port")
	}
	if port := u.Port(); port != "" {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return Endpoint{}, errors.New("the port must be from 1 to 65535")
		}
	}
	return Endpoint{
		TLS:   u.Scheme == "https",
		Host:  u.Host,
		Path:  strings.TrimRight(u.EscapedPath(), "/"),
		Query: u.RawQuery,
		User:  u.User,
	}, nil
}

// ParseEndpoint is ParseURL for an LLM server: it drops a trailing
// "/v1" or whole route, so that Path is the prefix under which the API lives.
func ParseEndpoint(text string) (Endpoint, error) {
	e, err := ParseURL(text)
	for _, route := range []string{"/chat/completions", "/completions", "/messages", "/responses"} {
		if prefix, ok := strings.CutSuffix(e.Path, route); ok {
			e.Route, e.Unversioned = "/v1"+route, !strings.HasSuffix(prefix, "/v1")
			e.Path = strings.TrimSuffix(prefix, "/v1")
			return e, err
		}
	}
	if prefix, ok := strings.CutSuffix(e.Path, "/v1/models"); ok {
		e.Path = prefix
	} else {
		e.Path = strings.TrimSuffix(e.Path, "/v1")
	}
	return e, err
}

// String returns the URL without its secrets.
func (e Endpoint) String() string {
	scheme := "http://"
	if e.TLS {
		scheme = "https://"
	}
	if e.Unversioned {
		return scheme + e.Host + e.PathOf(e.Route)
	}
	return scheme + e.Host + e.Path
}

// PathOf returns the path at which the server has a route such as "/v1/models".
func (e Endpoint) PathOf(route string) string {
	if e.Unversioned {
		route = strings.TrimPrefix(route, "/v1")
	}
	return e.Path + route
}

// Hostname returns the host without port or brackets.
func (e Endpoint) Hostname() string { return (&url.URL{Host: e.Host}).Hostname() }

// BasicAuth returns the Authorization value for the URL's credentials, if any.
func (e Endpoint) BasicAuth() string {
	if e.User == nil {
		return ""
	}
	password, _ := e.User.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(e.User.Username()+":"+password))
}

// Address returns host:port, with the scheme's port if the URL gives none.
func (e Endpoint) Address() string {
	switch {
	case (&url.URL{Host: e.Host}).Port() != "":
		return e.Host
	case e.TLS:
		return net.JoinHostPort(e.Hostname(), "443")
	}
	return net.JoinHostPort(e.Hostname(), "80")
}

func (e Endpoint) requestURI(route string) string {
	uri := cmp.Or(e.PathOf(route), "/")
	if e.Query != "" {
		uri += "?" + e.Query
	}
	return uri
}

// SplitURLs returns the URLs of a list that is separated by commas. It refuses a
// comma that may belong to a password or a query, part of which would be taken
// for a host. Its errors never repeat a URL.
func SplitURLs(list string) (urls []string, err error) {
	previous := ""
	for text := range strings.SplitSeq(list, ",") {
		text = strings.TrimSpace(text)
		mayContinue := strings.Contains(previous, "?") || (previous != "" && !strings.Contains(previous, "@") && strings.Contains(text, "@"))
		if mayContinue && !strings.Contains(text, "://") {
			return nil, errors.New("a comma separates URLs; write one in a password or a query as %2C, or start the next URL with http://")
		}
		if _, err := strconv.Atoi(text); err == nil {
			return nil, errors.New("a number is not a URL; write host:port, and give a bootstrap port with --bootstrap-port")
		}
		urls, previous = append(urls, text), text
	}
	return urls, nil
}
