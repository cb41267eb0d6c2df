// Package realtest runs tests of real engines, routers and agents.
//
// Such programs listen on all interfaces, call home and leave children behind. So
// the whole test binary moves into namespaces of its own, where loopback is the only
// network, every port is free, and no process outlives the tests. Its HOME is empty,
// and its environment holds little more than a PATH with a new build of turnload.
//
// A package of such tests calls [Main] from its TestMain. Under -short, or where
// namespaces cannot be had, the tests stay in place and those that need one skip.
package realtest

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// installedVariable names the folder that .ci/install fills. It is set only inside the namespaces.
const installedVariable = "TURNLOAD_TEST_INSTALLED"

// supervisor is process 1 of the namespaces. It reaps orphans, and its end kills them all.
// Name lookups find nothing while 127.0.0.1 is the only address, hence the second.
const supervisor = `ip link set lo up && ip address add 127.0.0.2/8 dev lo && "$@"
status=$?
rm -rf "$0"
exit $status`

// Main runs the tests of a package, in namespaces of their own if it can.
func Main(m *testing.M) {
	flag.Parse()
	if testing.Short() || isolated() || !canIsolate() {
		os.Exit(m.Run())
	}
	fmt.Fprintln(os.Stderr, "isolating the tests:", isolate())
	os.Exit(1)
}

func isolated() bool { return os.Getenv(installedVariable) != "" }

// unshare returns a command that runs another in new namespaces.
func unshare(args ...string) *exec.Cmd {
	flags := []string{"--net", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if os.Geteuid() != 0 {
		flags = append(flags, "--map-root-user")
	}
	return exec.Command("unshare", slices.Concat(flags, args)...)
}

func canIsolate() bool { return unshare("ip", "link", "set", "lo", "up").Run() == nil }

// isolate replaces this process with the same tests in new namespaces. It returns only if it fails.
func isolate() error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "real") // short enough for the paths of sockets
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	home, temporary, bin := filepath.Join(dir, "home"), filepath.Join(dir, "tmp"), filepath.Join(dir, "bin")
	for _, folder := range []string{home, temporary, bin} {
		if err := os.Mkdir(folder, 0o700); err != nil {
			return err
		}
	}
	if err := testenv.BuildAs(filepath.Join(bin, "turnload"), "cmd/turnload"); err != nil {
		return err
	}

	installed := filepath.Join(cache, "turnload-ci")
	environment := []string{
		"PATH=" + bin + ":" + filepath.Join(installed, "bin") + ":" + os.Getenv("PATH"),
		"HOME=" + home,
		"TMPDIR=" + temporary,
		"CI=" + os.Getenv("CI"),
		installedVariable + "=" + installed,
	}
	cmd := unshare(slices.Concat([]string{"bash", "-c", supervisor, dir}, os.Args)...)
	return syscall.Exec(cmd.Path, cmd.Args, environment)
}

// Isolated skips the test, or fails it in CI, unless it runs in namespaces of its own.
func Isolated(t testing.TB) {
	t.Helper()
	testenv.Real(t)
	if !isolated() {
		testenv.Missing(t, "Linux with unshare, ip and the right to make namespaces")
	}
}

// Installed returns the path of a file that .ci/install has put in place, such as
// "sglang/bin/python". Without the file it skips the test, or fails it in CI.
func Installed(t testing.TB, name string) string {
	t.Helper()
	Isolated(t)
	path := filepath.Join(os.Getenv(installedVariable), name)
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, name+", which .ci/install provides")
	}
	return path
}

// Model returns the folder of a tiny Llama that has a tokenizer and a chat template, and no weights.
func Model(t testing.TB) string {
	t.Helper()
	return Installed(t, "model/tiny")
}
