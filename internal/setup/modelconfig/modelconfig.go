// Package modelconfig finds the config that --model-config names: on disk, in the Hugging Face cache, or on the hub.
package modelconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/shape"
)

const (
	configFile = "config.json"
	// ModelOpt's checkpoints may say only in this file that they are quantized.
	quantizationFile = "hf_quant_config.json"
)

// Read takes a config.json, a model's folder, or a Hugging Face id such as Qwen/Qwen3-8B.
// A path that exists wins over an id.
func Read(name string, getenv func(string) string) (*shape.Model, error) {
	switch {
	case files.IsFolder(name):
		if snapshot := mainSnapshot(name); snapshot != "" {
			name = snapshot
		}
		return readFile(filepath.Join(name, configFile))
	case files.Exists(name):
		return readFile(name)
	case !isID(name):
		return nil, fmt.Errorf("%q is no file or folder, and no Hugging Face id such as Qwen/Qwen3-8B", name)
	}
	if owner, _, _ := strings.Cut(name, "/"); files.Exists(owner) {
		// The hub's cache does no harm, but the hub is not told of what is likely a mistyped path.
		return newHub(getenv).read(name, fmt.Sprintf("it is taken for a path, since %s is here, and there is no such file or folder", owner))
	}
	return newHub(getenv).read(name, "")
}

func isID(name string) bool {
	const part = `\w(?:[\w.-]{0,94}\w)?`
	return regexp.MustCompile(`^`+part+`/`+part+`$`).MatchString(name) &&
		!regexp.MustCompile(`--|\.\.|(?i)\.(json|ya?ml|gz|zst|txt|safetensors|gguf)$`).MatchString(name)
}

func readFile(path string) (*shape.Model, error) {
	config, err := files.ReadHead(path, shape.MaxConfigBytes+1)
	if err != nil {
		return nil, err
	}
	var quantization []byte
	if filepath.Base(path) == configFile { // under another name it is likely one of several in a folder
		quantization, err = files.ReadHead(filepath.Join(filepath.Dir(path), quantizationFile), shape.MaxConfigBytes+1)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	model, err := shape.ParseQuantized(config, quantization)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return model, nil
}
