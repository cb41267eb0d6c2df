package main

import "github.com/spf13/cobra"

func newTraceConvertCommand() *cobra.Command {
	var (
		read                   traceReader
		out                    traceOutput
		keepIDs, keepTimeOfDay bool
	)
	cmd := &cobra.Command{
		Use:   "convert TRACE -o OUT",
		Short: "Write a trace in the native format",
		Long: `convert writes any trace as native JSON Lines that replay exactly as the original
does, with its sessions, subagents, prefixes and times. OUT appears whole or not at all.
Ids are renumbered, so OUT has no text, id, hash or date of TRACE, and can be shared.
Nor has it the time of day and the day of the week, which --users needs, without --keep-time-of-day.`,
		Example: `  turnload trace convert weka/ -o sessions.jsonl.zst
  turnload trace convert ~/.claude/projects --from 2026-12-21 --to 2026-12-26 --keep-time-of-day -o week.jsonl
  turnload trace convert conversation_trace.jsonl --link -o conversations.jsonl`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := read.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			inWeek := t.TimeOfWeek()
			if t = new(*t); !keepTimeOfDay {
				t.InWeek = nil
			} else if t.InWeek = inWeek; inWeek == nil {
				return usagef("--keep-time-of-day: %s has no dates, and so no time of day to keep", t.Name)
			}
			if !keepIDs {
				t = t.Renumbered()
			}
			return out.save(cmd, t)
		},
	}
	out.register(cmd)
	cmd.Flags().BoolVar(&read.Trace.Reading.Link, "link", false, "recover conversations from the shared prefixes of a trace without sessions")
	cmd.Flags().BoolVar(&keepIDs, "keep-ids", false, "keep the trace's own session, chat and hash ids and its types, which may identify people")
	cmd.Flags().BoolVar(&keepTimeOfDay, "keep-time-of-day", false, "keep the time of day and the day of the week, for --users; they show when people work")
	read.register(cmd.Flags())
	return cmd
}
