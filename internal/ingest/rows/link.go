package rows

import (
	"errors"
	"slices"

	"github.com/turnload/turnload/internal/workload"
)

// link recovers conversations, if asked to. A row answers the earlier row with
// the longest prompt whose whole blocks it keeps and then outgrows. A row is
// answered at most once, and only if its prompt reaches into blocks that its
// conversation brought: sharing a system prompt or a document is not enough.
func (b *Builder) link() error {
	if !b.Link || len(b.Rows) == 0 {
		return nil
	}
	if slices.ContainsFunc(b.Rows, func(r *Row) bool { return r.Session != "" || r.Parent != nil }) {
		return errors.New(b.Trace.Name + ": nothing to link: the trace has sessions already")
	}
	if !b.hashed() {
		return errors.New(b.Trace.Name + ": cannot link a trace without hash ids")
	}
	seen := workload.PrefixSet{}
	waiting := map[*workload.Node]*Row{} // unanswered rows, by their whole blocks
	linked := 0
	for _, r := range slices.SortedStableFunc(slices.Values(b.Rows), byStart) {
		r.InSession, r.Turn = true, workload.None
		for node := r.Prefix; node != nil && r.Parent == nil; node = node.Parent {
			if last := waiting[node]; last != nil && r.Input > last.Input {
				r.Parent = last
				delete(waiting, node)
				linked++
			}
		}
		if anchor := r.anchor(b.Trace.BlockSize); anchor != nil && (!seen[anchor] || r.Parent != nil) {
			waiting[anchor] = r
		}
		seen.Add(r.Prefix)
	}
	b.NoteCount(linked, "rows linked to an earlier turn by their prefix")
	return nil
}

// anchor returns the node that a row's next turn would pass through, or nil.
func (r *Row) anchor(blockSize int) *workload.Node {
	whole := r.Input / blockSize
	// The next turn replaces a partial last block. One block before it is too
	// little to go by: whole traces open with the same one.
	if r.Prefix != nil && r.Prefix.Parent.Len() == whole && whole > 1 {
		return r.Prefix.Parent
	}
	return r.Prefix
}
