package route

import (
	"errors"
	"fmt"
	"math"
)

// A PrefillRouting is a way to choose the prefill worker of a split cluster.
type PrefillRouting string

// The ways to choose a prefill worker.
const (
	InTurn    PrefillRouting = "rr"
	BySession PrefillRouting = "session"
)

// A Config says how a Router chooses.
type Config struct {
	// Policy chooses among workers that both prefill and decode.
	Policy Policy
	// Alpha is what a cached token is worth to Linear, in tokens of load.
	Alpha float64
	// OverloadFactor is the multiple of the mean load past which Unified moves a session.
	OverloadFactor float64
	// CountNewRequest makes lmetric multiply by num_requests + 1, so that the
	// cache also counts on an idle worker.
	CountNewRequest bool

	PrefillRouting PrefillRouting

	// BlockSize is in tokens.
	BlockSize int
	// ShadowBlocks, unless 0, is how many blocks every worker is taken to cache, whatever its CacheSize.
	ShadowBlocks int
}

// DefaultConfig returns the settings that hold unless a flag says otherwise.
func DefaultConfig() Config {
	return Config{Policy: Unified, Alpha: 1, OverloadFactor: 2, PrefillRouting: InTurn, BlockSize: 512}
}

// Validate reports a setting that is out of range, in the words of its flag.
func (c Config) Validate() error {
	switch {
	case !(c.Alpha >= 0 && c.Alpha <= 1e9):
		return errors.New("--alpha must be from 0 to 1e9")
	case !(c.OverloadFactor > 0) || math.IsInf(c.OverloadFactor, 0):
		return errors.New("--overload-factor must be a number above 0")
	case c.BlockSize < 1 || c.BlockSize > 1<<24:
		return errors.New("--block-size must be from 1 to 16777216")
	case c.ShadowBlocks < 0:
		return errors.New("--shadow-blocks must be at least 1, or 0 to ask each worker")
	case c.PrefillRouting != InTurn && c.PrefillRouting != BySession:
		return fmt.Errorf("unknown prefill routing %q; choose %s or %s", c.PrefillRouting, InTurn, BySession)
	}
	_, err := ParsePolicy(string(c.Policy))
	return err
}
