package wire

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
)

// A pattern is what a server's plain token events have in common: all their
// bytes but a few values. Matching an event takes a tenth of the time that
// parsing does, which is 5% of the client's CPU (see BenchmarkDecode). Anything
// unusual fails to match, and is parsed.
type pattern struct {
	api      API
	segments []segment
	tail     []byte
}

// A segment is fixed bytes, and the value that follows them.
type segment struct {
	fixed []byte
	value valueKind
}

type valueKind int

// The kinds of value, in the order of the groups in changingValues.
const (
	textValue valueKind = iota
	tokenIDValue
	otherString
	otherNumber
)

const changingValues = `[{,] ?"(?:(?:text|content|delta)": ?"([^"\\]+)"|token_ids": ?\[(\d+)\]|` +
	`(?:id|item_id)": ?"([^"\\]*)"|(?:created|sequence_number|\w+_worker_id|\w+_dp_rank)": ?(\d+))`

// learn derives a pattern from a plain event. The decoder adopts it only if the pattern and the
// parser agree on a copy of the event in which every value is changed.
func (d *Decoder) learn(api API, data []byte) {
	p, end := &pattern{api: api}, 0
	var changed []byte
	for i, match := range regexp.MustCompile(changingValues).FindAllSubmatchIndex(data, -1) {
		group := slices.IndexFunc(match[2:], func(index int) bool { return index >= 0 })
		fixed := bytes.Clone(data[end:match[2+group]])
		p.segments = append(p.segments, segment{fixed, valueKind(group / 2)})
		end = match[2+group+1]
		changed = strconv.AppendInt(append(changed, fixed...), int64(987_654_000+i), 10)
	}
	p.tail = bytes.Clone(data[end:])
	changed = append(changed, p.tail...)
	var matched, parsed Event
	if p.match(changed, &matched) && d.Parse(api, changed, &parsed) == nil && parsed.isPlain() &&
		bytes.Equal(matched.Text, parsed.Text) && slices.Equal(matched.IDs, parsed.IDs) {
		d.pattern.Store(p)
	}
}

// match reports whether data fits the pattern, and appends its text and id to e.
func (p *pattern) match(data []byte, e *Event) bool {
	for _, s := range p.segments {
		rest, fits := bytes.CutPrefix(data, s.fixed)
		if !fits {
			return false
		}
		data, fits = s.value.read(rest, e)
		if !fits {
			return false
		}
	}
	return bytes.Equal(data, p.tail)
}

func (kind valueKind) read(data []byte, e *Event) (rest []byte, fits bool) {
	if kind == textValue || kind == otherString {
		end := bytes.IndexByte(data, '"')
		if end < 0 || bytes.IndexByte(data[:end], '\\') >= 0 {
			return nil, false
		}
		if kind == textValue {
			e.Text = append(e.Text, data[:end]...)
		}
		return data[end:], true
	}
	digits, number := 0, uint32(0)
	for ; digits < len(data) && data[digits]-'0' < 10; digits++ {
		number = 10*number + uint32(data[digits]-'0')
	}
	if kind == tokenIDValue {
		e.IDs = append(e.IDs, number)
	}
	const mostIDDigits = 9
	return data[digits:], digits > 0 && (kind == otherNumber || digits <= mostIDDigits)
}
