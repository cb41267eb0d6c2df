// Package workload is the model that every trace format loads into: a prefix
// tree of hash ids, and sessions whose turns point into it.
//
// A Trace does not change once it is built, so any number of runs may share it.
package workload

import (
	"slices"
	"strconv"
)

// A Node stands for a whole prefix: its parent's blocks and then its own. It
// covers a run of blocks in which no prompt ends and no two prompts diverge,
// so a tree has at most two nodes a turn, and each distinct block costs one id.
type Node struct {
	// Parent is nil where the prefix starts.
	Parent *Node
	// IDs are the hash ids of the node's own blocks.
	IDs []uint64
	// Blocks is the length of the whole prefix.
	Blocks int
	// Scope is the space that the ids belong to.
	Scope Scope
	// Number tells the nodes of a trace apart. It counts from 1 in the order
	// of the sessions, so it depends on neither row order nor id spelling.
	Number int
	// SessionTrees counts the session trees that use the node. A session tree is
	// a top-level session with its subagents.
	SessionTrees int
	// Shared reports use by more than one session, subagents included.
	Shared bool
	// SystemPrompt marks a prefix of more than half of the session trees, and of
	// at least two. Nothing else has the same tokens in every pass through the trace.
	SystemPrompt bool

	lastSession, lastTree *Session
}

// AppendPath appends the nodes from the start of the prefix to n. A nil node
// is the empty prefix.
func (n *Node) AppendPath(path []*Node) []*Node {
	first := len(path)
	for ; n != nil; n = n.Parent {
		path = append(path, n)
	}
	slices.Reverse(path[first:])
	return path
}

// Len returns the number of blocks in the prefix, 0 for a nil node.
func (n *Node) Len() int {
	if n == nil {
		return 0
	}
	return n.Blocks
}

// split makes a node's first blocks its parent, and returns that.
func (n *Node) split(blocks int) *Node {
	upper := &Node{Parent: n.Parent, IDs: n.IDs[:blocks], Blocks: n.Parent.Len() + blocks, Scope: n.Scope}
	n.Parent, n.IDs = upper, n.IDs[blocks:]
	return upper
}

// CommonBlocks returns how many leading blocks two prefixes share.
func CommonBlocks(a, b *Node) int {
	for a != b {
		if a.Len() < b.Len() {
			a, b = b, a
		}
		a = a.Parent
	}
	return a.Len()
}

// A PrefixSet holds prefixes, and with each all the shorter ones.
type PrefixSet map[*Node]bool

// Add adds a prefix, and returns the longest part of it that the set had.
func (set PrefixSet) Add(prefix *Node) *Node {
	for ; prefix != nil && !set[prefix]; prefix = prefix.Parent {
		set[prefix] = true
	}
	return prefix
}

// A Tree turns lists of hash ids into nodes. Only whole prefixes match: the
// same id after different blocks is a different block. The zero value is empty.
// Nodes do not refer to their Tree, so drop it when loading is done.
type Tree struct {
	children map[branch]*Node
}

// A Scope is a space of hash ids. Equal ids in two scopes mean nothing.
type Scope int

// Global is the scope of ids that hold for a whole trace.
const Global Scope = 0

type branch struct {
	parent *Node
	scope  Scope
	id     uint64
}

// Insert returns the node for the prefix parent followed by ids. Pass a nil
// parent for a whole prompt, and otherwise the scope that parent has. It copies
// the ids that are new, and never changes what an earlier node stands for.
func (t *Tree) Insert(scope Scope, parent *Node, ids []uint64) *Node {
	if t.children == nil {
		t.children = make(map[branch]*Node)
	}
	for len(ids) > 0 {
		at := branch{parent, scope, ids[0]}
		node := t.children[at]
		if node == nil {
			node = &Node{Parent: parent, IDs: slices.Clone(ids), Blocks: parent.Len() + len(ids), Scope: scope}
			t.children[at] = node
			return node
		}
		same := 1
		for same < min(len(ids), len(node.IDs)) && ids[same] == node.IDs[same] {
			same++
		}
		if same < len(node.IDs) {
			upper := node.split(same)
			t.children[at] = upper
			t.children[branch{upper, scope, node.IDs[0]}] = node
			node = upper
		}
		parent, ids = node, ids[same:]
	}
	return parent
}

// Truncate returns the node for at most so many leading blocks of a prefix.
func (t *Tree) Truncate(prefix *Node, blocks int) *Node {
	parent, ids := prefix.Head(blocks, nil)
	if len(ids) == 0 {
		return parent
	}
	return t.Insert(prefix.Scope, parent, ids)
}

// Head divides so many leading blocks of a prefix into the longest node among them, and the ids after that, which it appends to a list.
func (n *Node) Head(blocks int, ids []uint64) (*Node, []uint64) {
	if n = n.covering(blocks); n.Len() <= blocks {
		return n, ids
	}
	return n.Parent, append(ids, n.IDs[:blocks-n.Parent.Len()]...)
}

// covering returns the shortest node on the way to n that has so many blocks, or n if it has fewer.
func (n *Node) covering(blocks int) *Node {
	for n != nil && n.Parent.Len() >= blocks {
		n = n.Parent
	}
	return n
}

// An IDFormat says how a trace wrote its hash ids, so that records can repeat them.
type IDFormat struct {
	// Signed reports that ids with the top bit set were written as negative numbers.
	Signed bool
	// Names holds the JSON text of the ids that were not numbers.
	Names map[uint64]string
	// Scopes holds the names of the scopes other than Global.
	Scopes map[Scope]string
}

// AppendJSON appends the ids of a prefix as a JSON array.
func (f IDFormat) AppendJSON(dst []byte, prefix *Node) []byte {
	dst = append(dst, '[')
	for _, node := range prefix.AppendPath(nil) {
		for _, id := range node.IDs {
			if name, ok := f.Names[id]; ok {
				dst = append(dst, name...)
			} else if f.Signed {
				dst = strconv.AppendInt(dst, int64(id), 10)
			} else {
				dst = strconv.AppendUint(dst, id, 10)
			}
			dst = append(dst, ',')
		}
	}
	if prefix != nil {
		dst = dst[:len(dst)-1]
	}
	return append(dst, ']')
}
