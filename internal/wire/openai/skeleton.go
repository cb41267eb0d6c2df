package openai

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
)

// A skeleton is what a server's ordinary token events have in common: all their
// bytes but a few values. Checking an event against it takes a tenth of the time
// that parsing does, and anything unusual fails the check and is parsed.
type skeleton struct {
	bones []bone
	tail  []byte
}

// A bone is fixed bytes, and the hole that follows them.
type bone struct {
	fixed []byte
	hole  hole
}

type hole int

// The holes, in the order of the groups in holePattern.
const (
	holeText hole = iota
	holeTokenID
	holeOtherString
	holeOtherNumber
)

const holePattern = `[{,] ?"(?:(?:text|content)": ?"([^"\\]+)"|token_ids": ?\[(\d+)\]|id": ?"([^"\\]*)"|created": ?(\d+))`

// learn makes an ordinary event's skeleton the decoder's, if that is sound: with
// a new value in every hole, the skeleton and the parser must read the same.
func (d *Decoder) learn(data []byte) {
	s, end := new(skeleton), 0
	var trial []byte
	for i, match := range regexp.MustCompile(holePattern).FindAllSubmatchIndex(data, -1) {
		group := slices.IndexFunc(match[2:], func(index int) bool { return index >= 0 })
		fixed := bytes.Clone(data[end:match[2+group]])
		s.bones, end = append(s.bones, bone{fixed, hole(group / 2)}), match[2+group+1]
		trial = strconv.AppendInt(append(trial, fixed...), int64(987_654_000+i), 10)
	}
	s.tail = bytes.Clone(data[end:])
	trial = append(trial, s.tail...)
	var matched, parsed Event
	if s.match(trial, &matched) && d.parse(trial, &parsed) == nil && parsed.isOrdinary() &&
		bytes.Equal(matched.Text, parsed.Text) && slices.Equal(matched.IDs, parsed.IDs) {
		d.skeleton.Store(s)
	}
}

// match reports whether data fits the skeleton, and appends its text and id to e.
func (s *skeleton) match(data []byte, e *Event) bool {
	for _, b := range s.bones {
		var fits bool
		if data, fits = bytes.CutPrefix(data, b.fixed); !fits {
			return false
		}
		if data, fits = b.hole.read(data, e); !fits {
			return false
		}
	}
	return bytes.Equal(data, s.tail)
}

func (h hole) read(data []byte, e *Event) (rest []byte, fits bool) {
	if h == holeText || h == holeOtherString {
		end := bytes.IndexByte(data, '"')
		if end < 0 || bytes.IndexByte(data[:end], '\\') >= 0 {
			return nil, false
		}
		if h == holeText {
			e.Text = append(e.Text, data[:end]...)
		}
		return data[end:], true
	}
	digits, number := 0, uint32(0)
	for ; digits < len(data) && data[digits]-'0' < 10; digits++ {
		number = 10*number + uint32(data[digits]-'0')
	}
	if h == holeTokenID {
		e.IDs = append(e.IDs, number)
	}
	const mostIDDigits = 9
	return data[digits:], digits > 0 && (h == holeOtherNumber || digits <= mostIDDigits)
}
