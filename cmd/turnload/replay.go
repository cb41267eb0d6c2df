package main

import (
	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/setup"
)

func newReplayCommand() *cobra.Command {
	load := newLoadCommand(setup.Replay)
	cmd := &cobra.Command{
		Use:   "replay [TRACE]",
		Short: "Play a trace's sessions at their recorded times",
		Long: `replay starts each session of a trace at its recorded time, or as soon as one of
--concurrency slots is free, and plays its turns in strict sequence. TRACE is a
file, a folder or -. With --concurrency it may be left out, for the built-in
workload. Without --duration the run lasts until every session is done.`,
		Example: `  turnload replay trace.jsonl --endpoint http://127.0.0.1:9300
  turnload replay gateway.jsonl --from 2026-12-22T09:00 --to 2026-12-22T10:00 --copies 3
  turnload replay sessions/ --concurrency 16 --duration 10m --endpoint http://127.0.0.1:8000
  turnload replay --input-len 1024 --output-len 128 --concurrency 8 --sessions 200`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				load.Trace.Path = args[0]
				load.Give("trace")
			}
			return load.run(cmd, args)
		},
	}
	load.register(cmd)
	return cmd
}
