// Package modelconfig finds the config that --model-config names.
package modelconfig

import (
	"fmt"
	"path/filepath"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/shape"
)

// Read takes a config.json or a model's folder.
func Read(name string, getenv func(string) string) (*shape.Model, error) {
	if files.IsFolder(name) {
		name = filepath.Join(name, "config.json")
	}
	data, err := files.ReadHead(name, shape.MaxConfigBytes+1)
	if err != nil {
		return nil, err
	}
	model, err := shape.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return model, nil
}
