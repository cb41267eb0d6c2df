package engine

// vLLM does not merge blocks that are computed although they are cached, so they take room twice. That is rare
// but for a model with checkpoints, which computes again whatever lies after the one that it hits. A pool
// with keepsCopies has one node for all copies: those in use are counted in it, and an idle one is a spare copy.

// spareCopy returns a node that takes as much room as n, and that no lookup finds.
func (n *node) spareCopy() *node { return &node{start: n.start, end: n.end} }

// hasOlderCopy reports whether the copy that was cached before n is still there, and whole.
func (n *node) hasOlderCopy() bool {
	return n.older != nil && n.older.prev != nil && n.older.end == n.end
}

// joinWithCopy adds a user that has taken and filled the same blocks.
func (p *pool) joinWithCopy(n *node) {
	switch {
	case !p.keepsCopies:
		p.giveBack(p.blocks(n))
	case n.users > 0:
		n.copies++
	default:
		n.older = n.spareCopy()
		link(n.older, n)
		p.used, p.idle = p.used-p.blocks(n), p.idle+p.blocks(n)
	}
	p.join(n)
}

// joinOldest adds a user that hits a node. As in vLLM it gets the oldest copy, even if a newer one is in use.
func (p *pool) joinOldest(n *node) {
	if n.hasOlderCopy() {
		p.unlink(n.older)
		if n.users > 0 {
			p.used, n.copies = p.used+p.blocks(n), n.copies+1
		} else {
			link(n.older, n) // it now stands for the newer one
			p.idle += p.blocks(n)
		}
	}
	n.older = nil
	p.join(n)
}

// olderCopiesWithin returns how many free blocks it would cost to use a prefix that match found, beyond idleWithin.
func (p *pool) olderCopiesWithin(last *node, length int) (blocks int) {
	for n := last; p.keepsCopies && n != p.root; n = n.parent {
		if n.users > 0 && n.hasOlderCopy() {
			blocks += (min(n.end, length) - n.start) / p.blockTokens
		}
	}
	return blocks
}
