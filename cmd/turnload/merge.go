package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/experiment/shard"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
)

func newMergeCommand() *cobra.Command {
	var out string
	var force, asJSON bool
	cmd := &cobra.Command{
		Use:   "merge RUN... -o OUT",
		Short: "Join the shards of a run into one run folder",
		Long: `merge joins the folders that runs with --shard wrote, and reports on the whole from
all their records, so that percentiles are exact. RUN is a shard's folder, or a
folder that holds those. A shard that is missing, given twice, from another run or
cut short is refused, unless --force is given. The targets that the shards were
given are checked on the whole, and a miss exits with 3.`,
		Example: "  turnload merge runs/night -o runs/night/merged",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			set, err := shard.Gather(dirs)
			if err = errors.Join(err, checkOut(cmd.Flags())); err != nil {
				return usage(err)
			}
			if len(set.Problems) > 0 && !force {
				return usagef("%s\n--force merges them all the same, and counts a doubled shard once", strings.Join(set.Problems, "\n"))
			}
			merged, err := set.Merge(cmd.Context(), out)
			if err != nil {
				return refusal(err)
			}
			if merged.BuiltIn() && len(merged.Merged) > 1 {
				fmt.Fprintln(cmd.ErrOrStderr(), "Each shard had a simulator of its own, so no server bore the whole load. To share one, start turnload sim and give its --endpoint.")
			}
			written, err := writeResults(cmd.Context(), merged, analysis.Inputs{})
			if written == nil {
				return fmt.Errorf("%w; the records are merged, and 'turnload report %s' sums them up", err, merged.Dir)
			}
			if !force {
				err = errors.Join(err, shardFailure(merged))
			}
			return conclude(cmd, written, err, asJSON)
		},
	}
	cmd.Flags().StringVarP(&out, "out", "o", "", "`folder` for the merged run")
	cmd.Flags().BoolVar(&force, "force", false, "go on despite a missing, doubled, foreign or killed shard")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the summary as JSON")
	_ = cmd.MarkFlagRequired("out") // the flag exists
	return cmd
}

// shardFailure returns what one process would have ended with, if a shard gave up or failed.
func shardFailure(merged *folder.Run) error {
	switch ending := merged.Ending; {
	case !ending.Broken():
		return nil
	case ending.OverErrorRate:
		return missedf("stopped by --max-error-rate: %s", ending.Cause)
	}
	return errors.New(merged.Ending.Cause)
}
