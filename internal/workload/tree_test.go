package workload

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func idsOf(prefix *Node) []uint64 {
	ids := []uint64{}
	for _, node := range prefix.AppendPath(nil) {
		ids = append(ids, node.IDs...)
	}
	return ids
}

// prompts draws short lists of few ids, so that they often share prefixes and repeat ids.
func prompts(t *rapid.T) [][]uint64 {
	return rapid.SliceOfN(rapid.SliceOfN(rapid.Uint64Range(0, 2), 0, 8), 1, 20).Draw(t, "prompts")
}

func sharedLength(a, b []uint64) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func TestTreeAgreesWithComparingLists(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tree Tree
		lists, local := prompts(t), Scope(1)
		nodes, scopes := make([]*Node, len(lists)), make([]Scope, len(lists))
		for i, ids := range lists {
			scopes[i] = rapid.SampledFrom([]Scope{Global, local}).Draw(t, "scope")
			cut, reused := rapid.IntRange(0, len(ids)).Draw(t, "cut"), slices.Clone(ids)
			nodes[i] = tree.Insert(scopes[i], tree.Insert(scopes[i], nil, reused[:cut]), reused[cut:])
			clear(reused)
		}
		for i, ids := range lists {
			want, _ := json.Marshal(append([]uint64{}, ids...))
			if got := (IDFormat{}).AppendJSON(nil, nodes[i]); string(got) != string(want) || nodes[i].Len() != len(ids) {
				t.Fatalf("%s became %s", want, got)
			}
			for j, other := range lists {
				shared := 0
				if scopes[i] == scopes[j] {
					shared = sharedLength(ids, other)
				}
				if got := CommonBlocks(nodes[i], nodes[j]); got != shared {
					t.Fatalf("%v and %v share %d blocks, want %d", ids, other, got, shared)
				}
			}
		}
	})
}

func TestTreeHoldsEachDistinctBlockOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tree Tree
		lists, distinct := prompts(t), map[string]bool{}
		for _, ids := range lists {
			tree.Insert(Global, nil, ids)
			for i := range ids {
				distinct[fmt.Sprint(ids[:i+1])] = true
			}
		}
		held := 0
		for _, node := range tree.children {
			held += len(node.IDs)
		}
		if held != len(distinct) || len(tree.children) > 2*len(lists) {
			t.Fatalf("%d nodes hold %d ids for %d prompts of %d distinct blocks", len(tree.children), held, len(lists), len(distinct))
		}
	})
}

func TestTruncate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tree Tree
		const scope = Scope(1)
		for _, ids := range prompts(t) {
			whole, blocks := tree.Insert(scope, nil, ids), rapid.IntRange(0, 9).Draw(t, "blocks")
			got := tree.Truncate(whole, blocks)
			if got != tree.Insert(scope, nil, ids[:min(blocks, len(ids))]) || !slices.Equal(idsOf(whole), ids) {
				t.Fatalf("%v cut at %d gives %v and leaves %v", ids, blocks, idsOf(got), idsOf(whole))
			}
		}
	})
}
