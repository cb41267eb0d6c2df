package engine

import (
	"slices"
	"sort"
)

// A Content says which tokens a sequence has, without holding them. It is a
// list of spans, each named by a number. Two sequences have the same token
// at a position if their spans there have the same name, however the spans are
// cut. So the hash of any prefix costs a search, not a pass over the tokens.
type Content []span

// A span reaches from the end of the one before it. The hash of the prefix that
// ends at a position in it is base + name×mix(position).
type span struct {
	end        int
	base, name uint64
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (s span) hash(position int) uint64 { return s.base + s.name*mix(uint64(position)) }

// Len returns the number of tokens.
func (c Content) Len() int {
	if len(c) == 0 {
		return 0
	}
	return c[len(c)-1].end
}

// Append adds the tokens with a name from c's end up to a later position.
func (c Content) Append(name uint64, end int) Content {
	var before uint64
	if len(c) > 0 {
		before = c[len(c)-1].hash(c.Len())
	}
	name = mix(name)
	return append(c, span{end: end, base: before - name*mix(uint64(c.Len())), name: name})
}

// Head returns a copy of the first so many tokens, or of all if there are fewer.
func (c Content) Head(length int) Content {
	if length = min(length, c.Len()); length <= 0 {
		return nil
	}
	head := slices.Clone(c[:c.find(length)+1])
	head[len(head)-1].end = length
	return head
}

// BlockHashes returns the hash of the prefix that each whole block of size tokens ends. It overwrites buffer if that has room.
func (c Content) BlockHashes(size int, buffer []uint64) []uint64 {
	hashes := slices.Grow(buffer[:0], c.Len()/size)
	for _, s := range c {
		for end := (len(hashes) + 1) * size; end <= s.end; end += size {
			hashes = append(hashes, s.hash(end))
		}
	}
	return hashes
}

// find returns the index of the span in which the prefix of that length ends.
func (c Content) find(length int) int {
	if last := len(c) - 1; last > 0 && c[last-1].end < length && length <= c[last].end {
		return last // as at every step of a decode
	}
	return sort.Search(len(c), func(i int) bool { return c[i].end >= length })
}

func (c Content) hash(length int) uint64 { return c[c.find(length)].hash(length) }

// between returns the spans that hold the tokens from one position to another. They share c's memory.
func (c Content) between(from, to int) Content { return c[c.find(from+1) : c.find(to)+1] }

// extend cuts c off at a position, and lets other's tokens follow up to a later one.
func (c Content) extend(from int, other Content, to int) Content {
	more := other.between(from, to)
	if len(c) > 0 {
		last := c.find(from)
		c[last].end = from
		if c[last].name != more[0].name || c[last].base != more[0].base {
			last++
		}
		c = c[:last]
	}
	return append(c, more...)
}

// cut divides c at a position. The longer part keeps c's memory.
func (c Content) cut(at int) (head, tail Content) {
	head, tail = c[:c.find(at)+1], c[c.find(at+1):]
	if len(head) < len(tail) {
		return slices.Clone(head), tail
	}
	return head, slices.Clone(tail)
}
