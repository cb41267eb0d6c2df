package sglang

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestRealSGLangReadsTheCommandsOfSize(t *testing.T) {
	const parse = `import argparse, json, sys
from sglang.srt.server_args import ServerArgs
parser = argparse.ArgumentParser(allow_abbrev=False)
ServerArgs.add_cli_args(parser)
for words in json.loads(sys.argv[1]):
    a = parser.parse_args(words[3:])
    print("read:", a.tp_size, a.dp_size, a.ep_size, a.max_running_requests, a.kv_cache_dtype, a.hicache_size, a.disaggregation_mode, a.disaggregation_transfer_backend)`
	cmd := exec.Command(realtest.Installed(t, "sglang/bin/python"), "-c", parse, realtest.ServeCommands(t, "sglang"))
	cmd.Env = append(os.Environ(), "PYTHONPATH="+testenv.Must(filepath.Abs("testdata")), "SGLANG_USE_CPU_ENGINE=1", "HF_HUB_OFFLINE=1")
	output := realtest.Exits(t, 0, cmd)
	for _, want := range []string{"null", "prefill nixl", "decode mooncake"} {
		if !strings.Contains(output, "read: 8 2 8 128 fp8_e4m3 27 "+want) {
			t.Errorf("want %s in:\n%s", want, output)
		}
	}
}
