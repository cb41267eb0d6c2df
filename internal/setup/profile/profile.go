// Package profile reads and writes engine profiles: simulator settings that
// describe one real worker, with the evidence for them.
package profile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/model/shape"
	"github.com/turnload/turnload/internal/model/worker"
)

// Version is that of the profiles which this release writes.
const Version = 1

// maxSize is far above any profile, so that a wrong file is refused quickly.
const maxSize = 64 << 10

// A Profile is one file.
type Profile struct {
	Version int `yaml:"engine_profile"`
	// Settings holds values of the simulator's flags, by the flags' names without dashes in front.
	Settings   map[string]string `yaml:"settings"`
	worker.Fit `yaml:",inline"`
	// These are what the settings model-config and gpu-type named when the profile was made. They may be nil.
	Model *shape.Model `yaml:"model,omitempty"`
	GPU   *predict.GPU `yaml:"gpu,omitempty"`
}

// Read reads the profile at path. The caller checks the Settings, as it does flags.
func Read(path string) (*Profile, error) {
	text, err := files.ReadHead(path, maxSize+1)
	if err != nil {
		return nil, err
	}
	p, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

func parse(text []byte) (*Profile, error) {
	if len(text) > maxSize {
		return nil, errors.New("it is over 64 KiB, which no engine profile is")
	}
	// The version is read first, since a later one may have keys that this one lacks.
	var head struct {
		Version string `yaml:"engine_profile"`
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("%w; look for a tab, a no-break space or text that is not YAML", err)
	}
	if document.Decode(&head) != nil || head.Version == "" {
		return nil, errors.New("not an engine profile: it lacks the line 'engine_profile: 1'")
	}
	version, _ := strconv.Atoi(head.Version) // 0 unless it is a number
	if version < 1 || version > Version {
		return nil, fmt.Errorf("the profile has version %.20s, and this turnload reads 1 to %d", head.Version, Version)
	}
	var file struct {
		Profile `yaml:",inline"`
		Unknown map[string]yaml.Node `yaml:",inline"`
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	errs := []error{decoder.Decode(&file), file.validate()}
	for _, key := range slices.Sorted(maps.Keys(file.Unknown)) {
		errs = append(errs, fmt.Errorf("line %d: unknown key %s", file.Unknown[key].Line, key))
	}
	return &file.Profile, errors.Join(errs...)
}

func (p *Profile) validate() error {
	for _, share := range []*float64{p.Error.TTFT, p.Error.TPOT} {
		if share != nil && !(*share >= -1e6 && *share <= 1e6) {
			return fmt.Errorf("an error must be a share such as 0.05, not %v", *share)
		}
	}
	if p.Measured.MaxPrompt < 0 || p.Measured.MaxRunning < 0 {
		return errors.New("a measured load must not be negative")
	}
	if p.Model != nil {
		if err := p.Model.Check(); err != nil {
			return fmt.Errorf("model: %w", err)
		}
	}
	if p.GPU != nil {
		if err := p.GPU.Check(); err != nil {
			return fmt.Errorf("gpu: %w", err)
		}
	}
	return nil
}

// Write writes p in the present Version.
func (p Profile) Write(w io.Writer) error {
	p.Version = Version
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(p), encoder.Close())
}
