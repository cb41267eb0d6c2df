package run

import (
	"fmt"
	"testing"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/folder"
)

func TestShardsDivideTheLimits(t *testing.T) {
	var got []float64
	for index := range 3 {
		spec := Spec{Player: session.Player{Concurrency: 16, MaxRequestRate: 6}, Shard: &folder.Shard{Index: index, Count: 3}}
		got = append(got, float64(spec.share().Concurrency), spec.share().MaxRequestRate)
	}
	if fmt.Sprint(got) != "[6 2 5 2 5 2]" {
		t.Errorf("concurrency and rate by shard: %v", got)
	}
}
