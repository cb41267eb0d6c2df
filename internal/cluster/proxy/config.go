package proxy

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/turnload/turnload/internal/cluster/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A Connector is the protocol by which vLLM hands a prompt's KV cache from a
// prefill worker to a decode worker.
type Connector string

// The connectors.
const (
	NIXL     Connector = "nixl"
	Mooncake Connector = "mooncake"
)

// A PrefillRouting is a way to choose the prefill worker.
type PrefillRouting string

// The ways to choose a prefill worker.
const (
	InTurn    PrefillRouting = "rr"
	BySession PrefillRouting = "session"
)

// What a Config's zero values stand for.
const (
	DefaultBlockSize     = 512
	DefaultShadowBlocks  = 1 << 15
	DefaultBootstrapPort = 8998
)

// A Config describes a proxy. It has either Workers, or Prefill and Decode.
type Config struct {
	Workers []transport.Endpoint
	// Rules choose among Workers; see route.Defaults.
	Rules route.Rules

	Prefill, Decode []transport.Endpoint
	Connector       Connector      // NIXL if empty
	PrefillRouting  PrefillRouting // InTurn if empty
	// BootstrapPorts are Mooncake's: one for each prefill worker, or one for all.
	BootstrapPorts []int

	// BlockSize is in tokens, and ShadowBlocks is how many blocks a worker is taken to cache.
	BlockSize, ShadowBlocks int
	// MaxBody and Grace are those of serve.Server.
	MaxBody int
	Grace   time.Duration
	// TLS is for https workers; nil trusts the system's roots.
	TLS *tls.Config

	// Log, if set, gets one route.Row a request, as JSON Lines.
	Log io.Writer
	// Notify, if set, is told when a worker goes or returns, and of other trouble.
	Notify func(message string)
}

// Validate reports a Config that describes no cluster, in the words of the command's flags.
func (c Config) Validate() error {
	c = c.withDefaults()
	split := len(c.Prefill)+len(c.Decode) > 0
	switch {
	case split == (len(c.Workers) > 0):
		return errors.New("give either --worker URL, or --prefill URL and --decode URL")
	case !split:
		_, err := route.ParsePolicy(string(c.Rules.Policy))
		return err
	case len(c.Prefill) == 0 || len(c.Decode) == 0:
		return errors.New("a split cluster needs both --prefill and --decode")
	case c.Connector != NIXL && c.Connector != Mooncake:
		return fmt.Errorf("unknown connector %q; choose %s or %s", c.Connector, NIXL, Mooncake)
	case c.PrefillRouting != InTurn && c.PrefillRouting != BySession:
		return fmt.Errorf("unknown prefill routing %q; choose %s or %s", c.PrefillRouting, InTurn, BySession)
	case len(c.BootstrapPorts) != 1 && len(c.BootstrapPorts) != len(c.Prefill):
		return fmt.Errorf("there are %d bootstrap ports for %d prefill workers; give one for each, or one for all",
			len(c.BootstrapPorts), len(c.Prefill))
	}
	for _, port := range c.BootstrapPorts {
		if port < 1 || port > 65535 {
			return fmt.Errorf("the bootstrap port %d is not from 1 to 65535", port)
		}
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Connector = cmp.Or(c.Connector, NIXL)
	c.PrefillRouting = cmp.Or(c.PrefillRouting, InTurn)
	c.BlockSize = cmp.Or(c.BlockSize, DefaultBlockSize)
	c.ShadowBlocks = cmp.Or(c.ShadowBlocks, DefaultShadowBlocks)
	if len(c.BootstrapPorts) == 0 {
		c.BootstrapPorts = []int{DefaultBootstrapPort}
	}
	if c.Notify == nil {
		c.Notify = func(string) {}
	}
	return c
}
