package vllm

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// installPlugin runs a script in a folder that holds a copy of plugin/. The script installs
// it into "installed", whose path is returned. No registry can be reached, so a dependency fails.
func installPlugin(t testing.TB, script string) string {
	t.Helper()
	dir := t.TempDir()
	cmd := realtest.Shell(`pip() { "$PYTHON" -m pip "$1" --quiet --no-index --no-build-isolation "${@:2}"; }
		mkdir plugin && cp -r "$SOURCE"/{pyproject.toml,turnload_steplog,tests} plugin
		`+script,
		"PYTHON="+realtest.Installed(t, "vllm/bin/python"), "SOURCE="+filepath.Join(testenv.Root(), "plugin"))
	cmd.Dir = dir
	realtest.Exits(t, 0, cmd)
	return filepath.Join(dir, "installed")
}

// installedPlugin is the folder from which every engine of these tests has the plugin.
var installedPlugin = realtest.Shared(func(t testing.TB) string {
	return installPlugin(t, `pip wheel ./plugin && pip install --target installed turnload_steplog-*-py3-none-any.whl`)
})

// checkInstalled checks that a folder holds the plugin alone, and that it loads without any other package.
func checkInstalled(t *testing.T, dir string) {
	t.Helper()
	var names []string
	for _, entry := range testenv.Must(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	if !slices.Equal(names, []string{"turnload_steplog", "turnload_steplog-0.1.0.dist-info"}) {
		t.Errorf("installed: %q", names)
	}
	const load = `import importlib.metadata as metadata, turnload_steplog.hook
(plugin,) = metadata.entry_points(group="vllm.general_plugins")
print(plugin.load()(), plugin.dist.requires)`
	cmd := exec.Command(realtest.Installed(t, "vllm/bin/python"), "-S", "-c", load)
	cmd.Dir = dir
	if output := realtest.Exits(t, 0, cmd); output != "None None\n" {
		t.Errorf("the entry point and the requirements are %q", output)
	}
}

func TestRealPluginInstallsFromAWheel(t *testing.T) {
	checkInstalled(t, installedPlugin(t))
}

func TestRealPluginInstallsFromAGitURL(t *testing.T) {
	testenv.Program(t, "git")
	checkInstalled(t, installPlugin(t, `git init --quiet && git add plugin
		git -c user.name=test -c user.email=test@example.com commit --quiet --message plugin
		pip install --target installed "git+file://$PWD#subdirectory=plugin"`))
}
