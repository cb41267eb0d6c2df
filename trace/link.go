package trace

import (
	"errors"
	"slices"

	"github.com/turnload/turnload/internal/load/workload"
)

// link recovers conversations, if asked to. A row answers the earlier row with
// the longest prompt whose whole blocks it keeps and then outgrows. A row is
// answered at most once, and only if its prompt reaches into blocks that its
// conversation brought: sharing a system prompt or a document is not enough.
func (l *loader) link() error {
	if !l.Link || len(l.rows) == 0 {
		return nil
	}
	if slices.ContainsFunc(l.rows, func(r *row) bool { return r.session != "" || r.parent != nil }) {
		return errors.New(l.trace.Name + ": nothing to link: the trace has sessions already")
	}
	if !l.hashed() {
		return errors.New(l.trace.Name + ": cannot link a trace without hash ids")
	}
	seen := prefixSet{}
	waiting := map[*workload.Node]*row{} // unanswered rows, by their whole blocks
	linked := 0
	for _, r := range slices.SortedStableFunc(slices.Values(l.rows), byStart) {
		r.standalone, r.turn = false, workload.None
		for node := r.prefix; node != nil && r.parent == nil; node = node.Parent {
			if last := waiting[node]; last != nil && r.input > last.input {
				r.parent = last
				delete(waiting, node)
				linked++
			}
		}
		if anchor := r.anchor(l.trace.BlockSize); anchor != nil && (!seen[anchor] || r.parent != nil) {
			waiting[anchor] = r
		}
		seen.add(r.prefix)
	}
	l.note(linked, "rows linked to an earlier turn by their prefix")
	return nil
}

// anchor returns the node that a row's next turn would pass through, or nil.
func (r *row) anchor(blockSize int) *workload.Node {
	whole := r.input / blockSize
	// The next turn replaces a partial last block. One block before it is too
	// little to go by: whole traces open with the same one.
	if r.prefix != nil && r.prefix.Parent.Len() == whole && whole > 1 {
		return r.prefix.Parent
	}
	return r.prefix
}
