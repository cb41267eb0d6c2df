package modelconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/shape"
)

// A hub holds the settings that huggingface_hub takes from the environment. A folder is "" if there is no home for it.
type hub struct {
	endpoint         string
	cache, assets    string
	token, tokenFile string
	offline          bool
	timeout          time.Duration
}

func newHub(getenv func(string) string) hub {
	// folder returns the first of the variables that is set, or else a place in the parent.
	folder := func(parent, name string, variables ...string) string {
		for _, variable := range variables {
			if path := getenv(variable); path == "~" || strings.HasPrefix(path, "~/") {
				return os.Expand(getenv("HOME")+path[1:], getenv)
			} else if path != "" {
				return os.Expand(path, getenv)
			}
		}
		if parent == "" {
			return ""
		}
		return filepath.Join(parent, name)
	}
	isOn := func(value string) bool {
		return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
	}
	home := folder(folder(getenv("HOME"), ".cache", "XDG_CACHE_HOME"), "huggingface", "HF_HOME")
	h := hub{
		endpoint: strings.TrimRight(cmp.Or(getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		cache:    folder(home, "hub", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"),
		assets:   folder(home, "assets", "HF_ASSETS_CACHE", "HUGGINGFACE_ASSETS_CACHE"),
		offline:  isOn(cmp.Or(getenv("HF_HUB_OFFLINE"), getenv("TRANSFORMERS_OFFLINE"))),
		timeout:  30 * time.Second,
	}
	if !isOn(getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
		h.token = strings.TrimSpace(cmp.Or(getenv("HF_TOKEN"), getenv("HUGGING_FACE_HUB_TOKEN")))
		h.tokenFile = folder(home, "token", "HF_TOKEN_PATH")
	}
	return h
}

// read looks in the caches, and then on the hub unless there is a reason not to.
func (h hub) read(id, reasonNotToFetch string) (*shape.Model, error) {
	if h.offline {
		reasonNotToFetch = cmp.Or(reasonNotToFetch, "HF_HUB_OFFLINE keeps it from being fetched")
	}
	missing := configFile
	if repository := filepath.Join(h.cache, "models--"+strings.ReplaceAll(id, "/", "--")); h.cache != "" {
		snapshot := mainSnapshot(repository)
		if path := filepath.Join(snapshot, configFile); snapshot != "" && files.Exists(path) {
			// Programs that want only the sizes fetch config.json alone.
			model, err := readFile(path)
			if err != nil || model.IsQuantized() || !seemsQuantized(id) ||
				files.Exists(filepath.Join(repository, ".no_exist", filepath.Base(snapshot), quantizationFile)) {
				return model, err
			}
			missing = quantizationFile
		}
	}
	saved := h.savedFolder(id)
	if path := filepath.Join(saved, configFile); saved != "" && files.Exists(path) {
		return readFile(path)
	}
	if reasonNotToFetch != "" {
		return nil, fmt.Errorf("%s: %s. The Hugging Face cache has no %s for it", id, reasonNotToFetch, missing)
	}
	model, err := h.fetch(id, saved)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	return model, nil
}

func seemsQuantized(id string) bool {
	return regexp.MustCompile(`(?i)fp[48]|int[48]|w[48]a|awq`).MatchString(id)
}

// mainSnapshot returns the folder of the main branch in a repository of the hub's cache, or "".
func mainSnapshot(repository string) string {
	ref, _ := files.ReadHead(filepath.Join(repository, "refs", "main"), 100) // none is no snapshot
	if commit := strings.TrimSpace(string(ref)); commit != "" && filepath.IsLocal(commit) {
		return filepath.Join(repository, "snapshots", commit)
	}
	return ""
}

// savedFolder is where a fetched config stays. The assets are the part of the cache that huggingface_hub leaves
// to other programs. In its own part, a snapshot without weights would pass for a downloaded model.
func (h hub) savedFolder(id string) string {
	endpoint, err := url.Parse(h.endpoint)
	if h.assets == "" || err != nil {
		return ""
	}
	return filepath.Join(h.assets, "turnload", url.QueryEscape(endpoint.Host+endpoint.Path), strings.ReplaceAll(id, "/", "--"))
}

func (h hub) fetch(id, saveIn string) (*shape.Model, error) {
	if h.token == "" && h.tokenFile != "" {
		token, _ := files.ReadHead(h.tokenFile, 16<<10) // public models need none
		h.token = strings.TrimSpace(string(token))
	}
	config, err := h.download(id, configFile)
	if err != nil {
		return nil, err
	}
	model, err := shape.Parse(config)
	if err != nil {
		return nil, err
	}
	var quantization []byte
	if !model.IsQuantized() {
		quantization, err = h.download(id, quantizationFile)
		// Some mirrors refuse a file that they do not have.
		if refusal, ok := errors.AsType[*refusal](err); err != nil && (!ok || !refusal.isMissing() && (refusal.status != 403 || seemsQuantized(id))) {
			return nil, err
		}
		if model, err = shape.ParseQuantized(config, quantization); err != nil {
			return nil, err
		}
	}
	// A cache that cannot be written only costs another fetch. The config comes last, since it marks the folder as whole.
	if saveIn != "" && os.MkdirAll(saveIn, 0o777) == nil && (quantization == nil || save(saveIn, quantizationFile, quantization) == nil) {
		_ = save(saveIn, configFile, config)
	}
	return model, nil
}

func save(folder, name string, data []byte) error {
	return files.Create(context.Background(), filepath.Join(folder, name), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
