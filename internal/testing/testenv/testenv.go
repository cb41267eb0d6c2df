// Package testenv finds and starts what tests need from outside the module:
// public traces, programs and real servers.
//
// A test that lacks one of them is skipped by name. With CI=true it fails
// instead, so that CI cannot pass by testing less. Tests that start a real
// server, browser or scheduler are named TestReal...: -short skips them, and
// CI runs them apart.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Missing skips the test for want of something, or fails it in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Long skips, under -short, a test that takes seconds. The longest are named
// TestLong..., and CI runs those without the race detector.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("takes seconds")
	}
}

// Real skips, under -short, a test of a real program. Such tests are named TestReal...
func Real(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("runs a real program")
	}
}

// Root returns the module's folder: the nearest one above the test's that has a go.mod.
func Root() string {
	dir := Must(os.Getwd())
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// Shared returns the path of a file or folder of outside data, which lives in
// the folder "shared" beside the checkout.
func Shared(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "../shared/"+name)
	}
	return path
}

// Program returns the path of a program on PATH. Under -short it skips the test.
func Program(t testing.TB, name string) string {
	t.Helper()
	Real(t)
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" on PATH")
	}
	return path
}

// Build compiles a command of this module, such as "cmd/turnload", and returns its path.
// That takes seconds, so -short skips the test.
func Build(t testing.TB, command string) string {
	t.Helper()
	Long(t)
	path := filepath.Join(t.TempDir(), filepath.Base(command))
	if err := BuildAs(path, command); err != nil {
		t.Fatal(err)
	}
	return path
}

// BuildAs compiles a command of this module into the file at path.
func BuildAs(path, command string) error {
	build := exec.Command("go", "build", "-o", path, "./"+command)
	build.Dir, build.Env = Root(), append(os.Environ(), "CGO_ENABLED=0") // static, as it is installed
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", command, err, output)
	}
	return nil
}

// Must returns the value of a step that sets a test up, and panics if that failed.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
