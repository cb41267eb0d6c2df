package shard

import (
	"math"
	"reflect"

	"github.com/turnload/turnload/internal/result/folder"
)

// slack is how far apart, in seconds, shards may start or be stopped and still count as one run.
const slack = 1

// differences names what two shards of one run would have in common, and these do not.
// Endpoints may differ: each machine may reach the cluster by an address of its own.
func differences(a, b *folder.Manifest) (names []string) {
	check := func(name string, same bool) {
		if !same {
			names = append(names, name)
		}
	}
	x, y := &a.Settings, &b.Settings
	check("the command", a.Command == b.Command)
	check("the number of shards", a.Shard.Count == b.Shard.Count)
	check("the version of turnload", a.Version == b.Version)
	check("--seed", a.Seed == b.Seed)
	check("--salt", a.Salt == b.Salt)
	check("its start (--start-at)", math.Abs(*a.RunStartUnix-*b.RunStartUnix) <= slack)
	check("its windows", a.WarmupS == b.WarmupS && a.SteadyS == b.SteadyS && a.DrainS == b.DrainS)
	check("the trace", a.Trace.Digest == b.Trace.Digest && a.Trace.BlockSize == b.Trace.BlockSize)
	check("how the trace is scaled or cut", reflect.DeepEqual(a.Trace.Transform, b.Trace.Transform))
	check("--rate", x.Rate == y.Rate)
	check("--warm-start", x.WarmStart == y.WarmStart)
	check("--dispatch", x.Dispatch == y.Dispatch)
	check("--concurrency", x.Concurrency == y.Concurrency)
	check("--max-request-rate", x.MaxRequestRate == y.MaxRequestRate)
	check("--timeout", x.TimeoutS == y.TimeoutS)
	check("--api", x.API == y.API)
	check("the model", x.Model == y.Model && x.MaxContext == y.MaxContext && x.VocabSize == y.VocabSize)
	check("--extra-body", x.ExtraBody == y.ExtraBody)
	check("--no-feed-replies", x.FeedReplies == y.FeedReplies)
	check("the targets", reflect.DeepEqual(a.Targets, b.Targets))
	return names
}
