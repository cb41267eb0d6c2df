package route

// activeBlocks are the distinct blocks of the prompts that a worker has open.
// A node stays for as long as a prompt uses it, so their order means nothing.
type activeBlocks struct{ *prefixTree }

// acquire adds a prompt, whose blocks must not change afterwards.
func (t activeBlocks) acquire(blocks []uint64) {
	last, length := t.find(blocks)
	if length < last.end() {
		last = t.split(last, length)
	}
	if rest := blocks[length:]; len(rest) > 0 {
		last = t.branch(last, rest[0])
		last.blocks = rest
		t.blocks += len(rest)
	}
	for n := last; n != t.root; n = n.parent {
		n.users++
	}
}

// release takes off a prompt that was acquired.
func (t activeBlocks) release(blocks []uint64) {
	last, _ := t.find(blocks)
	for n := last; n != t.root; n = n.parent {
		if n.users--; n.users == 0 {
			t.drop(n)
		}
	}
}
