package engine

import "sort"

// A node is consecutive cached blocks that have the same users and were last
// used together. Nodes form a prefix tree, so that the work of a lookup grows
// with the branches on its way and not with its tokens.
type node struct {
	parent     *node // nil for the root, a part of a checkpoint, and a spare copy
	children   int
	start, end int     // in tokens
	key        uint64  // the hash of the prefix that the first block ends
	content    Content // covers at least start to end
	users      int
	copies     int   // that its users hold beside it, since they have computed it again
	older      *node // a spare copy that was cached before it
	prev, next *node // among the idle nodes
}

// A pool is a fixed number of blocks. One that nobody uses stays cached until
// its room is needed, least recently used first. Memory follows the nodes that
// exist, so a pool may be made too large ever to evict.
//
// Whoever uses a node also uses those before it, and gives them back after it.
// So a prefix is evicted from its end, and what remains can still be hit.
type pool struct {
	size        int
	blockTokens int
	used        int // blocks with users, cached or not
	idle        int // cached blocks without
	// root is the empty prefix. It also anchors the ring of idle nodes, oldest first.
	root  *node
	nodes map[uint64]*node
	// With evictsWhole, as in SGLang's radix tree, blocks that were published together are evicted together.
	evictsWhole bool
	// With keepsCopies, blocks that are computed although they are cached take room twice.
	keepsCopies bool
}

func newPool(size, blockTokens int) *pool {
	root := new(node)
	root.prev, root.next = root, root
	return &pool{size: size, blockTokens: blockTokens, root: root, nodes: make(map[uint64]*node)}
}

func (p *pool) free() int { return p.size - p.used }

func (p *pool) blocks(n *node) int { return (n.end - n.start) / p.blockTokens }

// take hands out so many empty blocks, which must be free.
func (p *pool) take(blocks int) {
	p.used += blocks
	for p.used+p.idle > p.size {
		oldest := p.root.next
		excess := p.used + p.idle - p.size
		if excess < p.blocks(oldest) && !p.evictsWhole {
			if oldest.parent == nil { // what is left of a part is of no use
				delete(p.nodes, oldest.key)
				oldest.key = 0
			}
			oldest.end -= excess * p.blockTokens
			p.idle -= excess
			return
		}
		p.unlink(oldest)
		delete(p.nodes, oldest.key)
		if oldest.parent != nil {
			oldest.parent.children--
		}
	}
}

// giveBack returns blocks that were taken and never published.
func (p *pool) giveBack(blocks int) { p.used -= blocks }

// match follows c from the end of a node that it is known to match. It returns
// the length of the longest cached prefix up to limit, and the node in which that ends.
func (p *pool) match(c Content, from *node, limit int) (last *node, length int) {
	size := p.blockTokens
	limit -= limit % size
	for last = from; last.end < limit && last.children > 0; {
		next := p.nodes[c.hash(last.end+size)]
		if next == nil {
			break
		}
		last = next
		differs := func(end int) bool { return c.hash(end) != next.content.hash(end) }
		if end := min(next.end, limit); differs(end) {
			equal := sort.Search((end-next.start)/size, func(i int) bool { return differs(next.start + (i+1)*size) })
			return next, next.start + equal*size
		}
	}
	return last, min(last.end, limit)
}

// idleWithin returns how many free blocks it would cost to use a prefix that match found.
func (p *pool) idleWithin(last *node, length int) (blocks int) {
	for n := last; n != p.root && n.users == 0; n = n.parent {
		blocks += (min(n.end, length) - n.start) / p.blockTokens
	}
	return blocks
}

// leftAfter returns how much of a prefix that match found would be left if so many blocks were taken.
func (p *pool) leftAfter(blocks int, last *node, length int) int {
	excess := p.used + blocks + p.idle - p.size
	for n := p.root.next; excess > 0 && n != p.root; n = n.next {
		if n == last {
			last, length = n.parent, min(length, max(n.start, n.end-excess*p.blockTokens))
		}
		excess -= p.blocks(n)
	}
	return length
}

// acquire adds a user to a prefix that match found, but for the part up to
// from, which it has already. It returns the node that ends the prefix.
func (p *pool) acquire(from, last *node, length int) *node {
	return p.joinPrefix(from, last, length, (*pool).joinOldest)
}

func (p *pool) joinPrefix(from, last *node, length int, join func(*pool, *node)) *node {
	if length < last.end {
		last = p.split(last, length)
	}
	for n := last; n != from; n = n.parent {
		join(p, n)
	}
	return last
}

// join adds a user to a node.
func (p *pool) join(n *node) {
	if n.users == 0 {
		p.unlink(n)
		p.used += p.blocks(n)
	}
	n.users++
}

// leave takes a user off a node, which may have a copy of its own.
func (p *pool) leave(n *node, hasCopy bool) {
	n.users--
	switch {
	case n.users == 0:
		p.retire(n)
	case n.copies > 0 && hasCopy:
		n.copies--
		p.retire(n.spareCopy())
	case n.copies == n.users: // it was the last user of the oldest
		n.copies, n.older = n.copies-1, n.spareCopy()
		p.retire(n.older)
	}
}

// split makes a node of tail's blocks up to a position, and returns it. The rest
// stays tail, since users and children point to that.
func (p *pool) split(tail *node, at int) *node {
	head := &node{parent: tail.parent, children: 1, start: tail.start, end: at, key: tail.key, users: tail.users, copies: tail.copies}
	head.content, tail.content = tail.content.cut(at)
	tail.parent, tail.start, tail.key = head, at, tail.content.hash(at+p.blockTokens)
	p.nodes[head.key], p.nodes[tail.key] = head, tail
	if tail.users == 0 {
		link(head, tail)
	}
	if older := tail.older; tail.hasOlderCopy() {
		head.older = head.spareCopy()
		link(head.older, older)
		older.start = at
	}
	return head
}

// release takes a user off the prefix that last ends.
func (p *pool) release(last *node) { p.releaseWithCopies(last, 0, 0) }

// releaseWithCopies is release for a user that has copies of its own from one position to another.
func (p *pool) releaseWithCopies(last *node, from, to int) {
	for n := last; n != p.root; n = n.parent {
		p.leave(n, from < n.end && n.start < to)
	}
}

// publish caches blocks that a user of last has taken and filled with c, up to
// length, and returns the node that ends there. Where another was there first,
// the user joins that one's blocks.
func (p *pool) publish(c Content, last *node, length int) *node {
	found, cached := p.match(c, last, length)
	last = p.joinPrefix(last, found, cached, (*pool).joinWithCopy)
	if cached == length {
		return last
	}
	if last.users != 1 || last.children > 0 || last.older != nil || p.evictsWhole {
		last.children++
		last = &node{parent: last, start: cached, key: c.hash(cached + p.blockTokens), users: 1}
		p.nodes[last.key] = last
	}
	last.content, last.end = last.content.extend(cached, c, length), length
	return last
}

// keepPrefix makes c's blocks up to length the most recently used, as far as there is room for them.
func (p *pool) keepPrefix(c Content, length int) {
	last, cached := p.match(c, p.root, length)
	last = p.acquire(p.root, last, cached)
	blocks := min((length-cached)/p.blockTokens, p.free())
	p.take(blocks)
	p.release(p.publish(c, last, cached+blocks*p.blockTokens))
}

// publishPart caches a part of a checkpoint in blocks that its user has taken.
func (p *pool) publishPart(key uint64, blocks int) *node {
	n := p.nodes[key]
	if n != nil {
		p.joinWithCopy(n)
		return n
	}
	n = &node{end: blocks * p.blockTokens, key: key, users: 1}
	p.nodes[key] = n
	return n
}

// keepPart makes a part of a checkpoint the most recently used entry, if there is room for it.
func (p *pool) keepPart(key uint64, blocks int) {
	n := p.nodes[key]
	switch {
	case n != nil:
		p.join(n)
	case blocks <= p.free():
		p.take(blocks)
		n = p.publishPart(key, blocks)
	default:
		return
	}
	p.leave(n, false)
}

// retire makes a node that has lost its last user the youngest idle one.
func (p *pool) retire(n *node) {
	link(n, p.root.prev)
	p.used -= p.blocks(n)
	p.idle += p.blocks(n)
}

func link(n, after *node) {
	n.prev, n.next = after, after.next
	n.prev.next, n.next.prev = n, n
}

func (p *pool) unlink(n *node) {
	n.prev.next, n.next.prev = n.next, n.prev
	n.prev, n.next = nil, nil
	p.idle -= p.blocks(n)
}
