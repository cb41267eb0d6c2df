package deploy_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// isolatedBinary holds the path of turnload once the test runs in its own namespaces.
const isolatedBinary = "TURNLOAD_TEST_ISOLATED"

// slurmConfig is a cluster of one node, which claims the CPUs that three tasks of
// the shipped script ask for. It takes the host's name and a folder.
const slurmConfig = `ClusterName=test
SlurmctldHost=%[1]s(127.0.0.1)
SlurmUser=root
AuthInfo=socket=%[2]s/munge.socket
StateSaveLocation=%[2]s/state
SlurmdSpoolDir=%[2]s/spool
SlurmctldPidFile=%[2]s/slurmctld.pid
SlurmdPidFile=%[2]s/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName=%[1]s NodeAddr=127.0.0.1 CPUs=12
PartitionName=all Nodes=ALL Default=YES
`

func TestRealSlurm(t *testing.T) {
	turnload := os.Getenv(isolatedBinary)
	if turnload == "" {
		isolate(t)
		return
	}
	dir := testenv.Must(os.MkdirTemp("", "slurm")) // short enough for the paths of sockets
	defer os.RemoveAll(dir)
	startSlurm(t, dir)
	t.Setenv("TURNLOAD", turnload)
	t.Setenv("LEAD_TIME", "5")

	// Every part of the run misses the target, and the whole does too. So merge must
	// run although the shards fail, and its status must become the job's.
	sbatch := exec.Command("sbatch", "--nodes=1", "--ntasks-per-node=3", "--output=job.log", shipped("slurm.sbatch"),
		"srr", "--rate=6", "--duration=5s", "--warm-start", "--shrink=16", "--require", "request_count < 1", "--endpoint", startSimulator(t, turnload))
	sbatch.Dir = dir
	run(t, sbatch)
	// sbatch --wait would poll only every half minute.
	var state string
	testenv.Eventually(t, "the job's end", func() bool {
		time.Sleep(200 * time.Millisecond) // each look starts a process
		state = run(t, exec.Command("scontrol", "show", "job", "1"))
		return strings.Contains(state, "JobState=FAILED") || strings.Contains(state, "JobState=COMPLETED")
	})
	t.Logf("the job said:\n%s", testenv.Must(os.ReadFile(filepath.Join(dir, "job.log"))))
	if !strings.Contains(state, "ExitCode=3:0") {
		t.Fatalf("the job did not exit with 3:\n%s", state)
	}
	checkMerged(t, filepath.Join(dir, "runs", "slurm-1"))
}

// isolate runs the test again with a network and processes of its own. It meets no
// Slurm that the machine may have, and whatever it starts ends with it.
func isolate(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"unshare", "ip", "munged", "slurmctld", "slurmd", "sbatch", "srun", "sinfo", "scontrol"} {
		testenv.Program(t, name)
	}
	namespaces := []string{"--net", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if os.Geteuid() != 0 || exec.Command("unshare", append(namespaces, "true")...).Run() != nil {
		testenv.Missing(t, "root, with the right to make namespaces")
	}
	turnload := testenv.Build(t, "cmd/turnload")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	// The shell is there as process 1, to reap what Slurm's daemons orphan.
	cmd := exec.CommandContext(ctx, "unshare", append(namespaces, "bash", "-c", `"$@"; exit`, "-",
		testenv.Must(os.Executable()), "-test.v", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), isolatedBinary + "=" + turnload}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if output := run(t, cmd); !strings.Contains(output, "--- PASS: "+t.Name()) {
		t.Fatalf("the test did not run:\n%s", output)
	}
}

func startSlurm(t *testing.T, dir string) {
	run(t, exec.Command("ip", "link", "set", "lo", "up"))
	// Slurm's name lookups find nothing while 127.0.0.1 is the only address.
	run(t, exec.Command("ip", "address", "add", "127.0.0.2/8", "dev", "lo"))

	key := testenv.WriteFile(t, filepath.Join(dir, "munge.key"), []byte(rand.Text()+rand.Text()))
	socket := filepath.Join(dir, "munge.socket")
	// --force accepts a temporary folder, which others can write next to.
	testenv.Start(t, exec.Command("munged", "--foreground", "--force", "--key-file", key, "--socket", socket,
		"--pid-file", filepath.Join(dir, "munge.pid"), "--seed-file", filepath.Join(dir, "munge.seed")))
	testenv.Eventually(t, "munged", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})

	host, _, _ := strings.Cut(testenv.Must(os.Hostname()), ".")
	t.Setenv("SLURM_CONF", testenv.WriteFile(t, filepath.Join(dir, "slurm.conf"), fmt.Appendf(nil, slurmConfig, host, dir)))
	testenv.Start(t, exec.Command("slurmctld", "-D"))
	testenv.Start(t, exec.Command("slurmd", "-D"))
	testenv.Eventually(t, "an idle node", func() bool {
		state, _ := exec.Command("sinfo", "--noheader", "--format=%t").Output() // it fails until slurmctld is up
		return string(state) == "idle\n"
	})
}
