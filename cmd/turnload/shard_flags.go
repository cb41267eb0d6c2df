package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/experiment/shard"
)

// shardMark stands in --out for the shard's index.
const shardMark = "{shard}"

// shardFlags let several machines play one schedule.
type shardFlags struct {
	set            *pflag.FlagSet
	shard, startAt string
}

func (f *shardFlags) register(set *pflag.FlagSet) {
	f.set = set
	set.StringVar(&f.shard, "shard", "", "play only the arrivals whose number is I modulo N: `I/N`, auto (Slurm) or auto/N (Kubernetes); "+shardMark+" in --out becomes I")
	set.StringVar(&f.startAt, "start-at", "", "`time` at which the clock starts, as Unix seconds or RFC 3339; shards without --salt take theirs from it")
}

func (f *shardFlags) apply(spec *run.Spec) error {
	return errors.Join(f.applyShard(spec), f.applyStart(spec))
}

func (f *shardFlags) applyShard(spec *run.Spec) error {
	if f.shard == "" {
		if strings.Contains(spec.Out, shardMark) {
			return fmt.Errorf("--out has %s in it, which needs --shard", shardMark)
		}
		return nil
	}
	part, err := shard.Parse(f.shard, os.Getenv)
	if err != nil {
		return fmt.Errorf("--shard: %w", err)
	}
	spec.Shard, spec.Out = &part, strings.ReplaceAll(spec.Out, shardMark, strconv.Itoa(part.Index))
	return nil
}

func (f *shardFlags) applyStart(spec *run.Spec) (err error) {
	if f.startAt == "" {
		return nil
	}
	if spec.Player.StartAt, err = shard.ParseStart(f.startAt, time.Now()); err != nil {
		return fmt.Errorf("--start-at: %w", err)
	}
	if f.shard == "" || f.set.Changed("salt") {
		return nil
	}
	// The start is the same for all shards and new each run, as a salt must be. The
	// flag stays unchanged, so that the command line in run.json draws a fresh one.
	return f.set.Lookup("salt").Value.Set(strconv.FormatInt(spec.Player.StartAt.UnixMicro(), 36))
}
