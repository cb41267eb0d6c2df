package vllm

import (
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
)

func TestRealVLLMReadsTheCommandsOfSize(t *testing.T) {
	const parse = `import json, sys
from vllm.config import KVTransferConfig
from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = FlexibleArgumentParser()
ServeSubcommand().subparser_init(parser.add_subparsers())
for words in json.loads(sys.argv[1]):
    a = parser.parse_args(words[1:])
    parts = [KVTransferConfig(**c) for c in a.kv_transfer_config.kv_connector_extra_config["connectors"]] if a.kv_transfer_config else []
    known = [(c.kv_connector, c.kv_role, *c.kv_connector_extra_config.values()) for c in parts if c.kv_connector in KVConnectorFactory._registry]
    print("read:", a.tensor_parallel_size, a.data_parallel_size, a.kv_cache_dtype, a.speculative_config["num_speculative_tokens"], a.kv_offloading_size, known)`
	output := realtest.Exits(t, 0, python(t, "-c", parse, realtest.ServeCommands(t, "vllm")))
	const host = "('OffloadingConnector', 'kv_both', 107374182400)]"
	for _, want := range []string{"100.0 []", "None [('NixlConnector', 'kv_producer'), " + host, "None [('MooncakeConnector', 'kv_consumer'), " + host} {
		if !strings.Contains(output, "read: 4 2 fp8 2 "+want) {
			t.Errorf("want %s in:\n%s", want, output)
		}
	}
}
