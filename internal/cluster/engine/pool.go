package engine

// A key names the content of a block: a prefix and a cache group.
type key uint64

// A blockID indexes pool.blocks. Block 0 only anchors the list of idle blocks.
type blockID int32

type block struct {
	key        key
	keyed      bool
	users      int32
	prev, next blockID
}

// A pool is a fixed number of blocks. One that nobody uses stays cached until
// its room is needed, least recently used first. Memory follows the blocks
// that have been used, so a pool may be made too large ever to evict.
type pool struct {
	size   int
	used   int // blocks with users
	idle   int // cached blocks without
	blocks []block
	blank  []blockID
	byKey  map[key]blockID
}

func newPool(size int) *pool {
	return &pool{size: size, blocks: make([]block, 1), byKey: make(map[key]blockID)}
}

func (p *pool) free() int { return p.size - p.used }

func (p *pool) has(k key) bool { return p.byKey[k] != 0 }

// take returns an empty block with one user. The pool must have a free one.
func (p *pool) take() blockID {
	var id blockID
	switch {
	case len(p.blank) > 0:
		id, p.blank = p.blank[len(p.blank)-1], p.blank[:len(p.blank)-1]
	case len(p.blocks) <= p.size:
		id, p.blocks = blockID(len(p.blocks)), append(p.blocks, block{})
	default:
		id = p.blocks[0].next
		p.unlink(id)
		delete(p.byKey, p.blocks[id].key)
	}
	p.blocks[id] = block{users: 1}
	p.used++
	return id
}

// share adds a user to the block cached under k, which must exist.
func (p *pool) share(k key) blockID {
	id := p.byKey[k]
	if p.blocks[id].users == 0 {
		p.unlink(id)
		p.used++
	}
	p.blocks[id].users++
	return id
}

// inUse reports whether sharing the block cached under k would cost no free block.
func (p *pool) inUse(k key) bool { return p.blocks[p.byKey[k]].users > 0 }

func (p *pool) release(id blockID) {
	b := &p.blocks[id]
	b.users--
	if b.users > 0 {
		return
	}
	p.used--
	if !b.keyed {
		p.blank = append(p.blank, id)
		return
	}
	b.prev, b.next = p.blocks[0].prev, 0
	p.blocks[b.prev].next, p.blocks[0].prev = id, id
	p.idle++
}

// publish caches a full block under k and returns it. If another request was
// there first, it returns that one's block in exchange.
func (p *pool) publish(id blockID, k key) blockID {
	if p.has(k) {
		p.release(id)
		return p.share(k)
	}
	p.blocks[id].key, p.blocks[id].keyed = k, true
	p.byKey[k] = id
	return id
}

// keep makes k the most recently used entry, if there is room for it.
func (p *pool) keep(k key) {
	switch {
	case p.has(k):
		p.release(p.share(k))
	case p.free() > 0:
		p.release(p.publish(p.take(), k))
	}
}

func (p *pool) unlink(id blockID) {
	b := p.blocks[id]
	p.blocks[b.prev].next, p.blocks[b.next].prev = b.next, b.prev
	p.idle--
}
