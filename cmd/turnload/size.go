package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/experiment/size"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/setup"
)

type sizeFlags struct {
	base      setup.Setup
	options   size.Options
	apiPrices sizing.APIPrices
	asJSON    bool
}

func newSizeCommand() *cobra.Command {
	var f sizeFlags
	cmd := &cobra.Command{
		Use:   "size (--rate R | --users N) --slo-ttft D",
		Short: "Find the cheapest cluster for a load",
		Long: `size tries GPU types, parallel sizes, KV precisions, host memory and routing
policies in virtual time, all on the same arrivals. For each good set-up it gives
the GPUs that hold the targets, with a range, their cost and what limits them. For
the best it prints the commands that start it and that check it on real workers.

Ctrl-C keeps the answer so far. The same command with the same --out takes up
where it stopped, and with other prices it reuses the trials.`,
		Example: `  turnload size --rate 4 --slo-ttft 500ms --survive 1 --price H100=2.50
  turnload size --trace logs/ --users 400 --model-config Qwen/Qwen3-Coder-480B-A35B-Instruct-FP8 \
      --gpu-type H200,B200 --price H200=3.20,B200=5.50 --policy llm_d --slo-ttft 5s --slo-task-slowdown 1.5`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	f.register(cmd.Flags())
	showHeadings(cmd)
	return cmd
}

func (f *sizeFlags) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	o := &f.options
	var lists []string
	for _, list := range []struct {
		values    *[]string
		key, help string
	}{
		{&o.GPUTypes, "gpu-type", "`GPUs` for --model-config, by name or as YAML files (default without a profile: those of --price, else H100, H200 and B200)"},
		{&o.Profiles, "engine-profile", "`files` that each describe a worker, as 'turnload fit' writes them"},
		{&o.TensorParallel, "tensor-parallel-size", "`counts` of GPUs for a rank (default: the three smallest that fit)"},
		{&o.KVTypes, "kv-cache-dtype", "`formats` of the KV cache, of auto, bf16 and fp8 (default: auto and fp8)"},
		{&o.HostGiB, "kv-offloading-size", "`GiB` of host memory for each engine's KV (default: none, and 192 for each GPU)"},
		{&o.Policies, "policy", "routing `policies` (default: working_set, and then the common routers for the best set-up)"},
	} {
		flags.StringSliceVar(list.values, list.key, nil, list.help)
		lists = append(lists, list.key)
	}
	flags.BoolVar(&o.Disaggregated, "disaggregated", false, "also try each set-up with prefill and decode pools")
	flags.VisitAll(func(flag *pflag.Flag) { setHeading(flag, "Set-ups to try (lists, with commas)") })
	flags.Var(&o.Prices, "price", "price of a GPU for an hour; host=P is that of a GiB of host memory (default: rank by GPUs)")
	flags.Var(&f.apiPrices, "api-price", "an API's prices for a million input, cached and output tokens, to set beside the cost")
	setHeading(flags.Lookup("price"), "Prices")
	setHeading(flags.Lookup("api-price"), "Prices")
	flags.Lookup("price").Annotations[repeatable] = nil

	f.base = setup.New(setup.Search)
	addSetupFlags(flags, &f.base, lists...)
	flags.BoolVar(&f.asJSON, "json", false, "print the result as JSON")
	setHeading(flags.Lookup("json"), "Output")
	for name, help := range map[string]string{
		"budget": "the most simulated time for one count of workers", "tolerance": "counts are tried a third of this apart, and the ends of a range found to within it",
		"duration": "length of a trial's steady window (default: for 20,000 requests)", "warmup": "load before it (default: a quarter of --duration)",
		"drain": "time after it for live sessions to go on (default: an eighth of --duration)", "out": "folder for the results, or of a search to take up (default: a new one under runs/)",
	} {
		flags.Lookup(name).Usage = help
	}
	flags.Lookup("duration").DefValue, flags.Lookup("max-context").Usage = "", "context limit in tokens (default: the workers' own)"
	// A search's other flags are taken too, so that one which does not apply gets a message that says why.
	hidden := strings.Fields(`vary min-rate max-rate max-concurrency stage warm-start workers prefill-workers decode-workers worker prefill decode
		virtual step-logs compare-policies gpus metrics-listen no-hash-ids salt`)
	flags.VisitAll(func(flag *pflag.Flag) {
		switch heading := flag.Annotations[headingKey][0]; {
		case slices.Contains(hidden, flag.Name), heading == "Server" && flag.Name != "max-context" && flag.Name != "timeout":
			flag.Hidden = true
		case heading == "Without --endpoint":
			setHeading(flag, "Workers")
		}
	})
}

func (f *sizeFlags) run(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if list, isList := flag.Value.(pflag.SliceValue); isList && (len(list.GetSlice()) == 0 || slices.Contains(list.GetSlice(), "")) {
			err = errors.Join(err, fmt.Errorf("--%s has an empty value", flag.Name))
		}
	})
	if err != nil {
		return usage(err)
	}
	if cmd.Flags().Changed("api-price") {
		f.options.APIPrices = &f.apiPrices
	}
	ctx := cmd.Context()
	space, err := unlessStopped(ctx, func() (*size.Space, error) { return size.NewSpace(ctx, f.base, f.options, version, os.Getenv) })
	if err != nil {
		return usage(err)
	}
	answer, err := size.Size(ctx, space, cmd.ErrOrStderr())
	if answer == nil {
		return refusal(err)
	}
	if err = errors.Join(err, printSize(cmd, answer, f.asJSON)); err != nil {
		return err
	} else if len(answer.Setups) == 0 || !answer.Setups[0].Confirmed {
		return missedf("no set-up is shown to hold the targets")
	}
	return nil
}

func printSize(cmd *cobra.Command, answer *sizing.Answer, asJSON bool) error {
	err := printResult(cmd, asJSON, answer, report.PrintSize)
	fmt.Fprintln(cmd.ErrOrStderr(), "Report:", filepath.Join(answer.Folder, sizing.PageFile))
	return err
}
