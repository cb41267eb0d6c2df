package modelconfig

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/shape"
	"github.com/turnload/turnload/internal/testing/testenv"
)

const (
	config = `{"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 4,
		"intermediate_size": 96, "vocab_size": 100}`
	inFP4 = `{"quantization": {"quant_algo": "NVFP4"}}`
	token = "hf_madeUpSecret"
)

// A scriptedHub keeps the path and the credentials of each request.
type scriptedHub struct {
	url string
	env map[string]string

	mu   sync.Mutex
	seen []string
}

func startHub(t *testing.T, answer http.HandlerFunc) *scriptedHub {
	h := &scriptedHub{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.seen = append(h.seen, strings.TrimSpace(r.URL.Path+" "+r.Header.Get("Authorization")))
		h.mu.Unlock()
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	h.url, h.env = server.URL, map[string]string{"HF_ENDPOINT": server.URL + "/", "HOME": t.TempDir()}
	return h
}

func serve(content map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if text, ok := content[filepath.Base(r.URL.Path)]; ok {
			fmt.Fprint(w, text)
		} else {
			http.NotFound(w, r)
		}
	}
}

func (h *scriptedHub) getenv(name string) string { return h.env[name] }

func (h *scriptedHub) requests() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.seen)
}

func (h *scriptedHub) reads(t *testing.T, name string, want shape.Format, requests int) {
	t.Helper()
	if m, err := Read(name, h.getenv); err != nil || m.Formats.Dense != want || len(h.requests()) != requests {
		t.Errorf("%s: %+v, %v, after the requests %q", name, m, err, h.requests())
	}
}

func (h *scriptedHub) refuses(t *testing.T, name, want string) {
	t.Helper()
	if _, err := Read(name, h.getenv); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token) {
		t.Errorf("%s: want %q, got %v", name, want, err)
	}
}

func write(t *testing.T, content string, path ...string) string {
	name := filepath.Join(path...)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	return testenv.WriteFile(t, name, content)
}

// cacheModel lays a config out as huggingface_hub does, and returns its repository.
func cacheModel(t *testing.T, cache, name string) string {
	repository := filepath.Join(cache, "models--org--"+name)
	write(t, "c0ffee", repository, "refs", "main")
	write(t, config, repository, "blobs", "b10b")
	write(t, "", repository, "snapshots", "c0ffee", "README.md")
	if err := os.Symlink("../../blobs/b10b", filepath.Join(repository, "snapshots", "c0ffee", configFile)); err != nil {
		t.Fatal(err)
	}
	return repository
}

func TestFilesAndFolders(t *testing.T) {
	h, dir := startHub(t, http.NotFound), t.TempDir()
	h.reads(t, write(t, "\ufeff"+strings.ReplaceAll(config, "\n", "\r\n"), dir, configFile), shape.BF16, 0)
	write(t, inFP4, dir, quantizationFile)
	h.reads(t, dir, shape.FP4, 0)
	h.reads(t, filepath.Join(dir, configFile), shape.FP4, 0)
	h.reads(t, write(t, config, dir, "another.json"), shape.BF16, 0)
	h.reads(t, cacheModel(t, dir, "model"), shape.BF16, 0)
	write(t, "{", dir, quantizationFile)
	h.refuses(t, dir, "hf_quant_config.json is not JSON")
	h.refuses(t, t.TempDir(), "config.json: no such file")
}

func TestAMistypedPathStaysHere(t *testing.T) {
	h := startHub(t, serve(map[string]string{configFile: config}))
	t.Chdir(t.TempDir())
	write(t, config, "models", "qwen", configFile)
	for _, name := range []string{"", "qwen", "./org/model", "../model", "/org/model", "~/model", "org/model/", "a/b/c", "org/config.json", "org/a b", "org/a?b", "org/a--b"} {
		h.refuses(t, name, "no file or folder, and no Hugging Face id")
	}
	h.refuses(t, "models/qwn", "taken for a path, since models is here")
	h.reads(t, "models/qwen", shape.BF16, 0)
}

func TestTheCacheIsFoundByTheHubsVariables(t *testing.T) {
	for _, test := range []struct{ variable, value, cache string }{
		{"UNUSED", "", ".cache/huggingface/hub"},
		{"XDG_CACHE_HOME", "$HOME/x", "x/huggingface/hub"},
		{"HF_HOME", "~/h", "h/hub"},
		{"HF_HUB_CACHE", "${HOME}/c", "c"},
		{"HUGGINGFACE_HUB_CACHE", "~/old", "old"},
	} {
		h := startHub(t, http.NotFound)
		h.env[test.variable] = test.value
		cacheModel(t, filepath.Join(h.env["HOME"], test.cache), "model")
		h.reads(t, "org/model", shape.BF16, 0)
	}
}

func TestACachedConfigDoesNotHideItsQuantization(t *testing.T) {
	h := startHub(t, serve(map[string]string{configFile: config, quantizationFile: inFP4}))
	h.env["HF_HUB_CACHE"], h.env["HF_HUB_OFFLINE"] = t.TempDir(), "true"
	write(t, "", cacheModel(t, h.env["HF_HUB_CACHE"], "base-for-FP8"), ".no_exist", "c0ffee", quantizationFile)
	h.reads(t, "org/base-for-FP8", shape.BF16, 0)
	cacheModel(t, h.env["HF_HUB_CACHE"], "model-NVFP4")
	h.refuses(t, "org/model-NVFP4", "cache has no hf_quant_config.json")
	delete(h.env, "HF_HUB_OFFLINE")
	h.reads(t, "org/model-NVFP4", shape.FP4, 2)
}

func TestAConfigIsFetchedOnce(t *testing.T) {
	h := startHub(t, serve(map[string]string{configFile: config, quantizationFile: inFP4}))
	h.env["HF_HUB_OFFLINE"] = "1"
	h.refuses(t, "org/model", "HF_HUB_OFFLINE")
	for _, offline := range []string{"0", "", "1"} {
		h.env["HF_HUB_OFFLINE"] = offline
		h.reads(t, "org/model", shape.FP4, 2)
	}
	if h.requests()[0] != "/org/model/resolve/main/config.json" || files.Exists(filepath.Join(h.env["HOME"], ".cache/huggingface/hub")) {
		t.Errorf("the requests are %q, or the hub's own cache was written to", h.requests())
	}

	// Another hub may have another model of that name.
	other := startHub(t, serve(map[string]string{configFile: config}))
	other.env["HOME"] = h.env["HOME"]
	other.reads(t, "org/model", shape.BF16, 2)
	other.reads(t, "org/model", shape.BF16, 2)
	other.env["HF_HOME"] = write(t, "", t.TempDir(), "no-folder")
	other.reads(t, "org/model", shape.BF16, 4)
}

func TestTheTokenGoesOnlyToTheHub(t *testing.T) {
	storage := startHub(t, serve(map[string]string{configFile: config}))
	h := startHub(t, func(w http.ResponseWriter, r *http.Request) {
		if rest, moved := strings.CutPrefix(r.URL.Path, "/org/old"); moved {
			http.Redirect(w, r, "/org/new"+rest, http.StatusTemporaryRedirect)
		} else {
			http.Redirect(w, r, storage.url+r.URL.Path, http.StatusFound)
		}
	})
	write(t, token+"\n", h.env["HOME"], ".cache/huggingface/token")
	h.reads(t, "org/old", shape.BF16, 4)
	if got := fmt.Sprint(h.requests()); strings.Count(got, " Bearer "+token) != 4 || strings.Contains(fmt.Sprint(storage.requests()), "Bearer") {
		t.Errorf("the hub saw %s, and the storage %q", got, storage.requests())
	}
	h.env["HF_TOKEN"] = "hf_other"
	h.reads(t, "org/second", shape.BF16, 6)
	h.env["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "yes"
	h.reads(t, "org/third", shape.BF16, 8)
	if got := h.requests(); !strings.HasSuffix(got[4], "hf_other") || strings.Contains(got[6], "Bearer") {
		t.Errorf("the hub saw %q", got[4:])
	}
}

func TestFailuresAreExplainedAndNotSaved(t *testing.T) {
	status := func(status int, code string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Error-Code", code)
			http.Error(w, token, status)
		}
	}
	redirect := func(to string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusFound)
		}
	}
	for want, answer := range map[string]http.HandlerFunc{
		"the model is gated":     status(401, "GatedRepo"),
		"no such model":          status(401, "RepoNotFound"),
		"has no config.json":     status(404, "EntryNotFound"),
		"with status 503":        status(503, token),
		"too many redirects":     redirect("/again?" + token),
		"failed to parse":        redirect("%zz" + token),
		"the config is not JSON": serve(map[string]string{configFile: "<html>Log in"}),
		"more than 16 MiB":       serve(map[string]string{configFile: config + strings.Repeat(" ", shape.MaxConfigBytes)}),
		"failed: ": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000")
			fmt.Fprint(w, config)
		},
		"hf_quant_config.json with status 500": func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, quantizationFile) {
				w.WriteHeader(http.StatusInternalServerError)
			}
			fmt.Fprint(w, config)
		},
	} {
		h := startHub(t, answer)
		h.env["HF_TOKEN"] = token
		h.refuses(t, "org/model", want)
		if saved := testenv.Must(os.ReadDir(h.env["HOME"])); len(saved) > 0 {
			t.Errorf("%s: something was saved", want)
		}
	}
}

func TestASilentHubIsGivenUp(t *testing.T) {
	h := newHub(startHub(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).getenv)
	h.timeout = time.Millisecond
	if _, err := h.read("org/model", ""); err == nil || !strings.Contains(err.Error(), "Timeout") {
		t.Error(err)
	}
}
