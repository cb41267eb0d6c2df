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
// It returns the folder of its own logs.
type agent func(t *testing.T, url string, prompts []string) (logs string)

// A user is an empty home with one settings file.
type user struct{ home string }

func newUser(t *testing.T, settingsPath, settings string) user {
	u := user{t.TempDir()}
	u.write(t, settingsPath, settings)
	return u
}

func (u user) write(t *testing.T, name, content string) string {
	path := filepath.Join(u.home, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	return testenv.WriteFile(t, path, content)
}

func (u user) command(t *testing.T, program string, args ...string) *exec.Cmd {
	node := filepath.Dir(realtest.Installed(t, "agents/bin/node"))
	path := realtest.Installed(t, "agents/node_modules/.bin/"+program)
	cmd := exec.Command(testenv.Program(t, "timeout"), append([]string{"3m", path}, args...)...)
	cmd.Dir = u.home
	cmd.Env = []string{"HOME=" + u.home, "PATH=" + node + ":/usr/bin:/bin", "PI_OFFLINE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "TEST_KEY=none"}
	return cmd
}

func (u user) run(t *testing.T, program string, args ...string) {
	t.Helper()
	realtest.Exits(t, 0, u.command(t, program, args...))
}

// contextLimit is what the agents are told of their model.
const contextLimit = 100_000

func newPiUser(t *testing.T, api, url string) user {
	u := newUser(t, ".pi/agent/models.json", fmt.Sprintf(
		`{"providers":{"test":{"baseUrl":%q,"apiKey":"none","api":%q,"models":[{"id":%q,"contextWindow":%d}]}}}`, url, api, vllm.Model, contextLimit))
	u.write(t, ".pi/agent/settings.json", fmt.Sprintf(`{"defaultProvider":"test","defaultModel":%q,"compaction":{"keepRecentTokens":1}}`, vllm.Model))
	return u
}

// pi speaks the API that it calls api, under a path.
func pi(api, path string) agent {
	return func(t *testing.T, url string, prompts []string) string {
		u := newPiUser(t, api, url+path)
		u.run(t, "pi", append([]string{"-p"}, prompts...)...)
		return filepath.Join(u.home, ".pi")
	}
}

// openCodeData is the folder of OpenCode's database, in a home.
const openCodeData = ".local/share/opencode"

func newOpenCodeUser(t *testing.T, sdk, url string) user {
	return newUser(t, ".config/opencode/opencode.json", fmt.Sprintf(
		`{"model":"test/%s","provider":{"test":{"npm":%q,"options":{"baseURL":%q,"apiKey":"none"},"models":{%[1]q:{"limit":{"context":%[4]d,"output":1000}}}}}}`,
		vllm.Model, sdk, url+"/v1", contextLimit))
}

// openCode speaks the API of a package of the AI SDK.
func openCode(sdk string) agent {
	return func(t *testing.T, url string, prompts []string) string {
		u := newOpenCodeUser(t, sdk, url)
		u.run(t, "opencode", "run", "--title", "given", prompts[0]) // else it asks the model for one
		for _, prompt := range prompts[1:] {
			u.run(t, "opencode", "run", "--continue", prompt)
		}
		return filepath.Join(u.home, openCodeData)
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
