package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/run"
	"github.com/turnload/turnload/internal/shard"
)

// shardFlags let several machines play one schedule.
type shardFlags struct{ shard, startAt string }

func (f *shardFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.shard, "shard", "", "play only the arrivals whose number is I modulo N: `I/N`, auto (Slurm) or auto/N (Kubernetes)")
	set.StringVar(&f.startAt, "start-at", "", "`time` at which the clock starts: Unix seconds or RFC 3339")
}

func (f *shardFlags) apply(spec *run.Spec) error {
	var shardErr, startErr error
	if f.shard != "" {
		part, err := shard.Parse(f.shard, os.Getenv)
		if err != nil {
			shardErr = fmt.Errorf("--shard: %w", err)
		}
		spec.Shard = &part
		spec.Out = strings.ReplaceAll(spec.Out, "{shard}", strconv.Itoa(part.Index))
	}
	if f.startAt != "" {
		if spec.Player.StartAt, startErr = shard.ParseStart(f.startAt, time.Now()); startErr != nil {
			startErr = fmt.Errorf("--start-at: %w", startErr)
		}
	}
	return errors.Join(shardErr, startErr)
}
