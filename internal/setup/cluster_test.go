package setup

import (
	"errors"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
)

func TestTheProxyKeepsWhatItsReleasedFlagsMeant(t *testing.T) {
	for key, want := range map[string]route.PolicyName{"shadow-blocks": route.DefaultPolicy, "overload-factor": route.Unified} {
		s := New(Proxy)
		if err := errors.Join(s.Set(key, "100"), s.Resolve(func(string) string { return "" })); err != nil {
			t.Fatal(err)
		}
		if got := s.Cluster.Routing.Resolved(); got.Policy != want || got.BlockSize != firstShadowBlock {
			t.Errorf("--%s gives %s with blocks of %d", key, got.Policy, got.BlockSize)
		}
	}
}
