package shard

import (
	"math"
	"strings"

	"github.com/turnload/turnload/internal/result/folder"
)

// slack is how far apart, in seconds, shards may start or be stopped and still count as one run.
const slack = 1

// differences names what two shards of one run would have in common, and these do not.
func differences(a, b *folder.Manifest) (names []string) {
	theirs := b.Traits()
	for i, trait := range a.Traits() {
		switch {
		case trait == theirs[i]:
		case strings.HasPrefix(trait.Name, "--"):
			names = append(names, trait.Name)
		default:
			names = append(names, "the "+trait.Name)
		}
	}
	if math.Abs(*a.RunStartUnix-*b.RunStartUnix) > slack {
		names = append(names, "its start (--start-at)")
	}
	return names
}
