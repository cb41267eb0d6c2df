package route

import (
	"slices"
	"sort"
	"time"
)

// A prefixTree holds the blocks of prompts, in the order of their last use. A node
// is a run of blocks that were last used together, so the work for a prompt grows with
// the branches on its way and not with its length.
//
// A node is always younger than those below it. So, as in vLLM, a prompt's tail goes
// before its head, without which it is useless.
type prefixTree struct {
	blocks int
	// root is the empty prefix. It also anchors the ring of nodes, oldest first.
	root *treeNode
	// nodes are found by their first block, which stands for all before it too.
	nodes map[uint64]*treeNode
}

type treeNode struct {
	blocks      []uint64
	start       int // the blocks above it
	parent      *treeNode
	children    int
	users       int       // among activeBlocks
	added, used time.Time // added is that of its first block
	prev, next  *treeNode
}

func (n *treeNode) end() int { return n.start + len(n.blocks) }

func newPrefixTree() *prefixTree {
	root := new(treeNode)
	root.prev, root.next = root, root
	return &prefixTree{root: root, nodes: make(map[uint64]*treeNode)}
}

// match returns how many of a prompt's leading blocks are held, and changes nothing.
func (t *prefixTree) match(blocks []uint64) int {
	_, length := t.find(blocks)
	return length
}

// find is like match, and also returns the node in which the match ends.
func (t *prefixTree) find(blocks []uint64) (last *treeNode, length int) {
	for last = t.root; length < len(blocks) && last.children > 0; length = last.end() {
		next := t.nodes[blocks[length]]
		if next == nil {
			break
		}
		last = next
		common := min(len(last.blocks), len(blocks)-length)
		if last.blocks[common-1] != blocks[length+common-1] {
			common = sort.Search(common, func(i int) bool { return last.blocks[i] != blocks[length+i] })
		}
		if common < len(last.blocks) {
			return last, length + common
		}
	}
	return last, length
}

// add makes a prompt's blocks the most recently used.
func (t *prefixTree) add(blocks []uint64, now time.Time) {
	last, length := t.find(blocks)
	if length < last.end() {
		last = t.split(last, length)
	}
	if rest := blocks[length:]; len(rest) > 0 {
		if last == t.root || last.children > 0 {
			last = t.branch(last, rest[0])
			last.added = now
		}
		last.blocks = append(last.blocks, rest...)
		t.blocks += len(rest)
	}
	for n := last; n != t.root; n = n.parent {
		n.unlink()
		n.linkAfter(t.root.prev)
		n.used = now
	}
}

// branch returns a new child, the youngest node, which the caller fills from its first block on.
func (t *prefixTree) branch(parent *treeNode, first uint64) *treeNode {
	child := &treeNode{start: parent.end(), parent: parent}
	parent.children++
	t.nodes[first] = child
	child.linkAfter(t.root.prev)
	return child
}

// split makes a node of tail's blocks up to a position, and returns it. The rest stays tail, since its children point to that.
func (t *prefixTree) split(tail *treeNode, at int) *treeNode {
	cut := at - tail.start
	head := &treeNode{start: tail.start, parent: tail.parent, children: 1, users: tail.users, added: tail.added, used: tail.used}
	// Both are copied, or a short part that lives long would keep the memory of the other.
	head.blocks, tail.blocks = slices.Clone(tail.blocks[:cut]), slices.Clone(tail.blocks[cut:])
	tail.start, tail.parent = at, head
	t.nodes[head.blocks[0]], t.nodes[tail.blocks[0]] = head, tail
	head.linkAfter(tail)
	return head
}

// trim drops the least recently used blocks, until no more than capacity are left.
func (t *prefixTree) trim(capacity int) {
	for t.blocks > capacity {
		oldest := t.oldest()
		if keep := len(oldest.blocks) - (t.blocks - capacity); keep > 0 {
			oldest.blocks, t.blocks = oldest.blocks[:keep], capacity
			return
		}
		t.drop(oldest)
	}
}

// expire drops the blocks that were last used before a time.
func (t *prefixTree) expire(before time.Time) {
	for t.blocks > 0 && t.oldest().used.Before(before) {
		t.drop(t.oldest())
	}
}

func (t *prefixTree) drop(leaf *treeNode) {
	leaf.unlink()
	leaf.parent.children--
	delete(t.nodes, leaf.blocks[0])
	t.blocks -= len(leaf.blocks)
}

// oldest returns the least recently used node, which is a leaf. The tree must not be empty.
func (t *prefixTree) oldest() *treeNode { return t.root.next }

func (n *treeNode) linkAfter(other *treeNode) {
	n.prev, n.next = other, other.next
	n.prev.next, n.next.prev = n, n
}

func (n *treeNode) unlink() { n.prev.next, n.next.prev = n.next, n.prev }
