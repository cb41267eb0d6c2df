package size

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/setup"
)

// builtInGPU is the one whose speed the built-in worker has.
const builtInGPU = "H100"

// choiceOf also takes a set-up that could not be resolved.
func (b *builder) choiceOf(s *setup.Setup) sizing.Choice {
	w, routing := s.Cluster.Simulator, &s.Cluster.Routing
	c := sizing.Choice{
		GPUType: w.Deployment.GPUType, EngineProfile: s.EngineProfile, GPUsPerWorker: max(w.GPUs(), w.Ranks), KVCacheDType: w.Deployment.KVCacheDType,
		HostGiB: float64(w.Engine.HostBytes) / (1 << 30) * float64(w.Ranks), Policy: string(routing.Policy), Disaggregated: s.Disaggregated(),
	}
	if gpu, ok := predict.FindGPU(c.GPUType); ok {
		c.GPUType = gpu.Name
	}
	hardware := c.GPUType
	if p := w.Prediction; p != nil {
		c.GPUType, c.KVCacheDType, hardware = p.GPU.Name, string(p.KV), p.GPU.Name
	} else if c.GPUType == "" && c.EngineProfile == "" {
		c.GPUType, hardware = builtInGPU, "built-in worker"
	}
	if c.Disaggregated {
		c.Policy = strings.Join(slices.Compact([]string{string(routing.PrefillRouting), string(routing.DecodeRouting)}), "/")
	}
	if c.EngineProfile != "" {
		hardware = strings.TrimSpace(b.profileName(c.EngineProfile) + " " + hardware)
	}
	if size := w.Deployment.TensorParallel; size > 0 {
		hardware += " TP" + strconv.Itoa(size)
	}
	parts := []string{hardware}
	for _, part := range []struct {
		shown bool
		text  string
	}{
		{c.KVCacheDType != "" && (w.Prediction != nil || len(b.KVTypes) > 1), c.KVCacheDType + " KV"},
		{c.HostGiB > 0, fmt.Sprintf("%.6g GiB host", c.HostGiB)},
		{len(b.Policies) > 1, c.Policy},
		{c.Disaggregated, "disaggregated"},
	} {
		if part.shown {
			parts = append(parts, part.text)
		}
	}
	c.Name = strings.Join(parts, ", ")
	return c
}

// profileName returns the file's name without its ending, or its path if another profile has that name too.
func (b *builder) profileName(path string) string {
	if slices.ContainsFunc(b.Profiles, func(other string) bool { return other != path && sizing.ProfileName(other) == sizing.ProfileName(path) }) {
		return path
	}
	return sizing.ProfileName(path)
}

// price gives every set-up a price, or none.
func (s *Space) price() error {
	if len(s.Prices.GPUs) == 0 {
		return nil
	}
	for _, c := range s.candidates {
		if c.GPUPrice = s.Prices.Of(c.GPUType); c.EngineProfile != "" {
			c.GPUPrice = cmp.Or(s.Prices.Of(sizing.ProfileName(c.EngineProfile)), c.GPUPrice)
		}
		if c.GPUPrice == nil && c.GPUType == "" && len(s.Prices.GPUs) == 1 && len(s.Profiles) == 1 {
			c.GPUPrice = &s.Prices.GPUs[0].Price
		}
		if c.GPUPrice == nil {
			return fmt.Errorf("--price has none for %s, which the set-up %q needs", c.Hardware(), c.Name)
		}
	}
	// A list of prices may have more GPUs than are tried, but no misspelt name.
	for i, price := range s.Prices.GPUs {
		_, isGPU := predict.FindGPU(price.Name)
		if !isGPU && !slices.ContainsFunc(s.candidates, func(c *candidate) bool { return c.GPUPrice == &s.Prices.GPUs[i].Price }) {
			return fmt.Errorf("--price names %s, which is no known GPU, and no set-up that is tried has it", price.Name)
		}
	}
	return nil
}
