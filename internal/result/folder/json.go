package folder

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// ReadJSON reads a file that WriteJSON wrote, and refuses one of a later format.
func ReadJSON[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff")) // as an editor may save it
	// The version comes first: a later format may not decode as this one.
	var header struct {
		FormatVersion int `json:"format_version"`
	}
	if json.Unmarshal(data, &header) == nil && header.FormatVersion > FormatVersion {
		return value, fmt.Errorf("%s has format version %d, and this turnload reads up to %d: upgrade it", path, header.FormatVersion, FormatVersion)
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// WriteJSON writes an indented JSON file, whole or not at all.
func WriteJSON[T any](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return renameio.WriteFile(path, append(data, '\n'), 0o666, renameio.WithTempDir(filepath.Dir(path)))
}
