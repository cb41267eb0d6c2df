package fit

import (
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/setup"
)

// known returns a default worker without costs, of which the settings named count as given.
func known(keys ...string) *setup.Setup {
	s := setup.New(setup.Worker)
	s.Cluster.Simulator.Engine.Blocks, s.Cluster.Simulator.Engine.Cost = 26_624, engine.Cost{Scale: 1}
	s.Give(keys...)
	return &s
}
