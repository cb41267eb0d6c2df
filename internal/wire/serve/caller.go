package serve

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"
)

// Any page in a browser can send requests to this machine's loopback. The page's
// name is then in Origin or, after DNS rebinding, in Host.

// hostname returns a host without its port, brackets or closing dot, in lower case.
func hostname(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

func isLoopbackName(name string) bool {
	address, _ := netip.ParseAddr(name) // the zero address is not loopback
	return address.IsLoopback() || name == "localhost" || strings.HasSuffix(name, ".localhost")
}

func (c *Call) allows(name string) bool {
	return slices.ContainsFunc(c.server.AllowedHosts, func(allowed string) bool { return hostname(allowed) == name })
}

// hasForeignHost reports whether Host could be somebody's name in the public DNS. An IP address cannot, nor can
// a name without a dot, or the .internal name by which containers reach their host.
func (c *Call) hasForeignHost() bool {
	name := hostname(string(c.Request.Host()))
	if !strings.Contains(name, ".") || isLoopbackName(name) || strings.HasSuffix(name, ".internal") || c.allows(name) {
		return false
	}
	_, err := netip.ParseAddr(name)
	return err != nil
}

// FromWebPage reports whether a browser sent the request for a page that is not from this machine.
func (c *Call) FromWebPage() bool {
	text := c.Header(fasthttp.HeaderOrigin)
	if text == "" {
		return c.Header("Sec-Fetch-Site") == "cross-site" // as for an image, which has no Origin
	}
	origin, err := url.Parse(text)
	switch {
	case err != nil || origin.Scheme == "": // "null", which any page can have
		return true
	case origin.Scheme != "http" && origin.Scheme != "https": // an editor or a desktop app
		return false
	}
	name := hostname(origin.Host)
	return !isLoopbackName(name) && !c.allows(name)
}

// IsLocal reports whether the request comes from a program on this machine, other than a browser
// acting for a foreign page or a reverse proxy that declares itself.
func (c *Call) IsLocal() bool {
	forwarded := c.Header(fasthttp.HeaderXForwardedFor)+c.Header(fasthttp.HeaderForwarded)+c.Header("X-Real-Ip") != ""
	return isLoopback(c.conn.RemoteAddr()) && !forwarded && !c.hasForeignHost() && !c.FromWebPage()
}

func isLoopback(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// refuseWebPage answers what a web page could have sent, and reports whether it did.
func (c *Call) refuseWebPage() bool {
	var cause string
	switch {
	case c.hasForeignHost():
		cause = fmt.Sprintf("the Host %q", c.Request.Host())
	case c.FromWebPage():
		cause = "another site's Origin"
	default:
		return false
	}
	c.Fail(fasthttp.StatusForbidden, "turnload listens on loopback, and refuses a request with "+cause+
		", which a web page could have sent; use localhost, or give proxy or record the name with --allow-host")
	return true
}
