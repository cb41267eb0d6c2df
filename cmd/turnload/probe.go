package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/client/probe"
	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
)

func newProbeCommand() *cobra.Command {
	s := setup.New(setup.Probe)
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Check that a server is fit to be measured, and that its prefix cache works",
		Long: `probe sends a few dozen small requests, one at a time. Each check passes, fails
or cannot tell, with the evidence and what to change. A failure exits with 3.

  streams                tokens arrive as they are generated, not from a buffer
  exact_length           replies have the length asked for
  token_ids              prompts of token ids are taken, and generated ids come back
  reports_cached_tokens  usage says how much of a prompt was cached
  prefix_reuse           a follow-up turn hits the cache; the block size that shows
  boundaries             cached prompts succeed at lengths around block edges
With --scrape:
  decode_reuse           a decode worker keeps what was transferred to it before
  store_loads            the external KV store has every object that it is asked for`,
		Example: `  turnload probe --endpoint http://127.0.0.1:8000
  turnload probe --endpoint router:9300 --scrape prefill=gpu1:8000 --scrape decode=gpu2:8000 --json
  turnload probe --fault joint-hit    # the built-in simulator, with a known vLLM defect`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := s.Resolve(os.Getenv); err != nil {
				return usage(err)
			}
			if len(s.Endpoints) > 1 {
				return usagef("probe takes one --endpoint; run it once for each")
			}
			findings, err := probeServer(cmd, &s.Settings)
			if err != nil {
				return err
			}
			return concludeProbe(cmd.OutOrStdout(), findings, asJSON)
		},
	}
	addSetupFlags(cmd.Flags(), &s)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print an array of {check, result, detail}")
	showHeadings(cmd)
	return cmd
}

func probeServer(cmd *cobra.Command, server *setup.Settings) ([]probe.Finding, error) {
	connection, err := run.Connect(cmd.Context(), server, "", cmd.ErrOrStderr())
	if err != nil {
		return nil, err
	}
	name := connection.Endpoints[0]
	if connection.Simulated {
		name += " (simulated)"
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Probing %s: the %s API, in the %s dialect.\n", name, server.API, connection.Config.Server)
	for _, note := range connection.Notes {
		fmt.Fprintf(cmd.ErrOrStderr(), "Note: %s.\n", note)
	}
	findings, err := probe.Run(cmd.Context(), connection.Config, connection.Scrape)
	_, closeErr := connection.Close()
	return findings, errors.Join(err, closeErr)
}

func concludeProbe(stdout io.Writer, findings []probe.Finding, asJSON bool) (err error) {
	table := units.Table{Columns: []units.Column{{Width: 7, Text: true}, {Gap: 2, Width: 21, Text: true}}}
	var failed []string
	for _, finding := range findings {
		table.Add(string(finding.Result), finding.Check, finding.Detail)
		if finding.Result == probe.Fail {
			failed = append(failed, finding.Check)
		}
	}
	if asJSON {
		err = printJSON(stdout, findings)
	} else {
		_, err = io.WriteString(stdout, table.String())
	}
	if err == nil && len(failed) > 0 {
		return missedf("failed: %s", strings.Join(failed, ", "))
	}
	return err
}
