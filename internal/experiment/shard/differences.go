package shard

import (
	"math"

	"github.com/turnload/turnload/internal/result/folder"
)

// slack is how far apart, in seconds, shards may start or be stopped and still count as one run.
const slack = 1

// differences names what two shards of one run would have in common, and these do not.
func differences(a, b *folder.Manifest) (names []string) {
	theirs := b.Traits()
	for i, trait := range a.Traits() {
		if trait != theirs[i] {
			names = append(names, trait.Name)
		}
	}
	if math.Abs(*a.RunStartUnix-*b.RunStartUnix) > slack {
		names = append(names, "its start (--start-at)")
	}
	return names
}
