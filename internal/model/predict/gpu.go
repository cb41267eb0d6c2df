package predict

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/turnload/turnload/internal/model/shape"
)

// A GPU is a row of the built-in table, or a user's file. Its TFLOPS are dense, and 0 for a format that it lacks.
type GPU struct {
	Name   string `json:"name" yaml:"name"`
	Family Family `json:"family" yaml:"family,omitempty"`
	// MemoryGiB is what software sees.
	MemoryGiB     float64 `json:"memory_gib" yaml:"memory_gib"`
	BandwidthTBps float64 `json:"bandwidth_tb_s" yaml:"bandwidth_tb_s"`
	BF16          float64 `json:"bf16_tflops" yaml:"bf16_tflops"`
	FP8           float64 `json:"fp8_tflops,omitempty" yaml:"fp8_tflops,omitempty"`
	FP4           float64 `json:"fp4_tflops,omitempty" yaml:"fp4_tflops,omitempty"`
	// LinkGBps is the speed to the other GPUs of a worker, one way.
	LinkGBps float64 `json:"link_gb_s" yaml:"link_gb_s"`
	// NodeGPUs is how many that link joins. 0 stands for 8.
	NodeGPUs int `json:"node_gpus,omitempty" yaml:"node_gpus,omitempty"`
}

// A Family is the GPUs that share their kernels, and so their constants.
type Family string

// The families. Published measurements cover Hopper, Blackwell and CDNA.
const (
	Ampere    Family = "ampere"
	Ada       Family = "ada"
	Hopper    Family = "hopper"
	Blackwell Family = "blackwell"
	// BlackwellRTX has the name, but not the tensor cores or the kernels, of the data-center parts.
	BlackwellRTX Family = "blackwell-rtx"
	CDNA         Family = "cdna"
)

const (
	usualNode = 8
	// networkGBps is a 400 Gb/s adapter for each GPU.
	networkGBps = 50
)

// GPUs returns the built-in table. Its figures are the makers', as NVIDIA's aiconfigurator and
// SemiAnalysis's InferenceX list them. Where they lack the memory that software sees, it is the maker's less 1%.
func GPUs() []GPU {
	return []GPU{
		{"A100", Ampere, 79.2, 2.039, 312, 0, 0, 300, 8},
		{"L40S", Ada, 44.4, 0.864, 362, 733, 0, 32, 8}, // ECC takes a sixteenth of its memory
		{"H100", Hopper, 79.19, 3.35, 989, 1979, 0, 450, 8},
		{"H200", Hopper, 140.4, 4.8, 989, 1979, 0, 450, 8},
		{"B200", Blackwell, 178.35, 8, 2250, 4500, 9000, 900, 8},
		{"B300", Blackwell, 268.6, 8, 2250, 4500, 13500, 900, 8},
		{"GB200", Blackwell, 185, 8, 2500, 5000, 10000, 900, 72},
		{"GB300", Blackwell, 277.5, 8, 2500, 5000, 15000, 900, 72},
		{"RTX-PRO-6000", BlackwellRTX, 95.6, 1.792, 468, 936, 1871, 64, 8},
		{"MI300X", CDNA, 190, 5.3, 1307, 2615, 0, 448, 8},
		{"MI325X", CDNA, 253.4, 6, 1307, 2615, 0, 448, 8},
		{"MI355X", CDNA, 285.1, 8, 2516, 5033, 10066, 576, 8},
	}
}

// FindGPU looks a name up in the table, whatever its letter case and separators.
func FindGPU(name string) (GPU, bool) {
	plain := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	for _, gpu := range GPUs() {
		if strings.EqualFold(plain(gpu.Name), plain(name)) {
			return gpu, true
		}
	}
	return GPU{}, false
}

// Check refuses figures that no GPU has, which are mostly in another unit.
func (g *GPU) Check() error {
	var errs []error
	within := func(key string, value, least, most float64) {
		if value == 0 {
			errs = append(errs, fmt.Errorf("%s is missing", key))
		} else if !(least <= value && value <= most) {
			errs = append(errs, fmt.Errorf("%s must be from %v to %v, not %v", key, least, most, value))
		}
	}
	within("memory_gib", g.MemoryGiB, 1, 4096)
	within("bandwidth_tb_s", g.BandwidthTBps, 0.01, 99)
	within("bf16_tflops", g.BF16, 1, 1e6)
	within("fp8_tflops", cmp.Or(g.FP8, 1), 1, 1e6)
	within("fp4_tflops", cmp.Or(g.FP4, 1), 1, 1e6)
	within("link_gb_s", g.LinkGBps, 1, 1e5)
	within("node_gpus", float64(cmp.Or(g.NodeGPUs, 1)), 1, 1e5)
	families := []Family{Ampere, Ada, Hopper, Blackwell, BlackwellRTX, CDNA}
	if g.Family != "" && !slices.Contains(families, g.Family) {
		errs = append(errs, fmt.Errorf("family must be one of %s, or be left out, not %.40q", families, g.Family))
	}
	if g.Name == "" || len(g.Name) > 40 || strings.ContainsFunc(g.Name, unicode.IsControl) {
		errs = append(errs, errors.New("name must be a line of 1 to 40 characters"))
	}
	return errors.Join(errs...)
}

// flops returns the operations a second on weights of a format. A GPU that lacks
// the format widens the weights to 16 bits, as any does with integers.
func (g *GPU) flops(format shape.Format) float64 {
	switch format {
	case shape.FP8:
		return 1e12 * cmp.Or(g.FP8, g.BF16)
	case shape.FP4:
		return 1e12 * cmp.Or(g.FP4, g.BF16)
	}
	return 1e12 * g.BF16
}

func (g *GPU) bytesPerSecond() float64 { return 1e12 * g.BandwidthTBps }

func (g *GPU) fitsNode(gpus int) bool { return gpus <= cmp.Or(g.NodeGPUs, usualNode) }

// linkBytesPerSecond returns the speed of the slowest link among so many GPUs.
func (g *GPU) linkBytesPerSecond(gpus int) float64 {
	if g.fitsNode(gpus) {
		return 1e9 * g.LinkGBps
	}
	// Each node's adapters work together.
	return 1e9 * min(g.LinkGBps, networkGBps*float64(cmp.Or(g.NodeGPUs, usualNode))/2)
}
