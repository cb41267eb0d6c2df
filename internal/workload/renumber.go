package workload

import (
	"slices"
	"strconv"
)

// Renumbered returns a copy of the trace in which every id and label is a number
// given in time order. It plays the same, since tokens follow from the tree alone.
func (t *Trace) Renumbered() *Trace {
	fresh := *t
	fresh.IDFormat, fresh.Models = IDFormat{}, t.ModelLabels()
	fresh.Sessions = cloneSessions(t.Sessions, &fresh)
	fresh.cloneNodes()
	for i, session := range fresh.Sessions {
		session.rename("s" + strconv.Itoa(i+1))
	}

	types, seen := map[string]string{"": ""}, PrefixSet{}
	var blocks uint64
	var added []*Node
	for i, r := range fresh.InTimeOrder() {
		if _, ok := types[r.Type]; !ok {
			types[r.Type] = "type" + strconv.Itoa(len(types))
		}
		r.ChatID, r.Type = strconv.Itoa(i+1), types[r.Type]
		// No two nodes get one id, which makes scopes needless.
		added = added[:0]
		for node, known := r.Prefix, seen.Add(r.Prefix); node != known; node = node.Parent {
			added = append(added, node)
		}
		for _, node := range slices.Backward(added) {
			node.IDs, node.Scope = make([]uint64, len(node.IDs)), Global
			for j := range node.IDs {
				blocks++
				node.IDs[j] = blocks
			}
		}
	}
	return &fresh
}

func (s *Session) rename(id string) {
	s.ID, s.Copy = id, 0
	for i, child := range s.Children {
		child.rename(id + "/agent" + strconv.Itoa(i+1))
	}
}
