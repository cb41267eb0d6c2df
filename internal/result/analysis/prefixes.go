package analysis

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/setup"
)

// A prefixTree holds the parts of prompts that sessions share, rebuilt from the
// records' hash ids, so that a lost shared prefix can be traced to the workers
// that had it. It grows with the trace and not with the run. Node 0 is the root.
type prefixTree struct {
	nodes    []prefixNode
	children map[prefixEdge]int32
	// A block's length, and the length that --shared-prefix made common, in
	// tokens as they were sent.
	block, common float64
}

type prefixNode struct {
	parent int32
	end    int32 // tokens from the root
	// systemPrompt marks a node that is the same in every pass through the trace.
	systemPrompt bool
}

type prefixEdge struct {
	parent int32
	id     uint64
}

func newPrefixTree(trace setup.Trace) *prefixTree {
	shrink := float64(max(1, trace.Transform.Shrink))
	return &prefixTree{
		nodes: make([]prefixNode, 1), children: make(map[prefixEdge]int32),
		block: float64(trace.BlockSize) / shrink, common: float64(trace.Transform.SharedPrefix) / shrink,
	}
}

// add enters the first shared tokens of a prompt, and returns their node.
func (t *prefixTree) add(hashIDs []byte, shared, systemPrompt int32) int32 {
	node := int32(0)
	if common := min(shared, int32(min(t.common, maxTokens))); common > 0 {
		node = t.child(node, uint64(common), common)
	}
	if ids, ok := bytes.CutPrefix(hashIDs, []byte("[")); ok && t.block > 0 {
		end := 0.0
		for id := range bytes.SplitSeq(ids, []byte(",")) {
			if t.nodes[node].end >= shared {
				break
			}
			end += t.block
			if end > t.common {
				node = t.child(node, xxhash.Sum64(bytes.Trim(id, " ]")), int32(min(end, maxTokens)))
			}
		}
	}
	// Without ids, shared parts of one length are taken to be the same.
	if t.nodes[node].end < min(systemPrompt, shared) {
		node = t.child(node, uint64(systemPrompt), systemPrompt)
	}
	if t.nodes[node].end < shared {
		node = t.child(node, uint64(shared), shared)
	}
	for n := node; n > 0 && !t.nodes[n].systemPrompt; n = t.nodes[n].parent {
		t.nodes[n].systemPrompt = t.nodes[n].end <= systemPrompt+int32(min(t.block, maxTokens)/2)
	}
	return node
}

func (t *prefixTree) child(parent int32, id uint64, end int32) int32 {
	node, ok := t.children[prefixEdge{parent, id}]
	if !ok {
		node = int32(len(t.nodes))
		t.nodes = append(t.nodes, prefixNode{parent: parent, end: end})
		t.children[prefixEdge{parent, id}] = node
	}
	return node
}

// A heldPrefix says that a worker, or with None any worker, has computed a node.
type heldPrefix struct{ node, pass, worker int32 }

// held treats each pass as a fresh copy of the trace, but for its system prompt.
func (t *prefixTree) held(node, pass, worker int32) heldPrefix {
	if t.nodes[node].systemPrompt {
		pass = 0
	}
	return heldPrefix{node, pass, worker}
}

// hold notes in uses that a worker has computed a node and its ancestors.
func (t *prefixTree) hold(uses map[heldPrefix]cacheUse, node, pass int32, by cacheUse) {
	for ; node > 0; node = t.nodes[node].parent {
		uses[t.held(node, pass, by.worker)] = by
		uses[t.held(node, pass, None)] = by
	}
}

// longest returns how many tokens of a node's prefix a worker has computed, and its last use of them all.
func (t *prefixTree) longest(uses map[heldPrefix]cacheUse, node, pass, worker int32) (int32, cacheUse) {
	for ; node > 0; node = t.nodes[node].parent {
		if last, ok := uses[t.held(node, pass, worker)]; ok {
			return t.nodes[node].end, last
		}
	}
	return 0, cacheUse{worker: None}
}
