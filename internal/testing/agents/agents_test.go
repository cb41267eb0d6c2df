package agents

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/vllm"
)

// An agent holds one conversation of several prompts with the server at a URL.
// It returns the folder of its own logs, or "" if turnload does not read them.
type agent func(t *testing.T, url string, prompts []string) (logs string)

// A user is an empty home with one settings file.
type user struct{ home string }

func newUser(t *testing.T, settingsPath, settings string) user {
	u := user{t.TempDir()}
	path := filepath.Join(u.home, settingsPath)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	return u
}

func (u user) run(t *testing.T, program string, args ...string) {
	t.Helper()
	node := filepath.Dir(realtest.Installed(t, "agents/bin/node"))
	path := realtest.Installed(t, "agents/node_modules/.bin/"+program)
	cmd := exec.Command(testenv.Program(t, "timeout"), append([]string{"3m", path}, args...)...)
	cmd.Dir = u.home
	cmd.Env = []string{"HOME=" + u.home, "PATH=" + node + ":/usr/bin:/bin", "PI_OFFLINE=1", "TEST_KEY=none"}
	realtest.Exits(t, 0, cmd)
}

// pi speaks the API that it calls api, under a path.
func pi(api, path string) agent {
	return func(t *testing.T, url string, prompts []string) string {
		u := newUser(t, ".pi/agent/models.json", fmt.Sprintf(
			`{"providers":{"test":{"baseUrl":%q,"apiKey":"none","api":%q,"models":[{"id":%q}]}}}`, url+path, api, vllm.Model))
		u.run(t, "pi", append([]string{"--provider", "test", "--model", vllm.Model, "-p"}, prompts...)...)
		return ""
	}
}

func codex(t *testing.T, url string, prompts []string) string {
	u := newUser(t, ".codex/config.toml", fmt.Sprintf(`model = %q
model_provider = "test"
[model_providers.test]
name = "test"
base_url = %q
env_key = "TEST_KEY"
wire_api = "responses"
`, vllm.Model, url+"/v1"))
	u.run(t, "codex", "exec", "--skip-git-repo-check", prompts[0])
	for _, prompt := range prompts[1:] {
		u.run(t, "codex", "exec", "--skip-git-repo-check", "resume", "--last", prompt)
	}
	return filepath.Join(u.home, ".codex", "sessions")
}
