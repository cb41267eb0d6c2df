package formats

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/workload"
)

// stateBlockSize takes the block size from a record that gives it, unless the options do.
func (in *input) stateBlockSize(rec *record, key string) {
	if in.options.BlockSize != 0 || !rec.has(key) {
		return
	}
	switch size := rec.count(key); {
	case size == 0:
		rec.fail(key, "must be at least 1")
	case in.Trace.BlockSize == 0:
		in.Trace.BlockSize = size
	case size != in.Trace.BlockSize:
		rec.fail(key, "%d, but earlier rows have %d", size, in.Trace.BlockSize)
	}
}

// setPrefix gives a row the prefix that the hash ids under key spell out.
func (in *input) setPrefix(r *rows.Row, rec *record, key string, scope workload.Scope) {
	list := rec.idText(rec.lookup(key))
	if len(list) < longList {
		if ids := in.hashIDs(rec, key); rec.err == nil {
			r.Prefix, r.Blocks = in.Tree.Insert(scope, nil, ids), len(ids)
		}
		return
	}
	last := in.histories.of(scope, r.Session)
	repeated := last.repeatedIn(list)
	parent, ids := last.prefix.Head(bytes.Count(list[:repeated], []byte(",")), in.ids[:0])
	in.ids = ids
	if in.parseIDs(rec, key, list[repeated:]); rec.err == nil {
		r.Prefix = in.Tree.Insert(scope, parent, in.ids)
		r.Blocks = r.Prefix.Len()
		in.histories.replace(last, list, repeated, r.Prefix)
	}
}

// idText returns the ids of a list that is a string: a CSV cell, or one that was quoted or lifted.
func (rec *record) idText(list *fastjson.Value) []byte {
	text := list.GetStringBytes()
	if rec.liftedIDs != nil && string(text) == liftedMark {
		text = rec.liftedIDs
	}
	return bytes.Trim(text, "[] \t\r\n")
}

// hashIDs returns the ids under key, valid until the next call.
func (in *input) hashIDs(rec *record, key string) []uint64 {
	in.ids = in.ids[:0]
	list := rec.lookup(key)
	switch {
	case list == nil:
	case list.Type() == fastjson.TypeString:
		in.parseIDs(rec, key, rec.idText(list))
	case list.Type() == fastjson.TypeArray:
		for _, item := range list.GetArray() {
			in.ids = append(in.ids, in.itemID(rec, key, item))
		}
	case len(rec.scalar(key)) > 0:
		rec.fail(key, "want a list, not %.40s", rec.scalar(key))
	}
	return in.ids
}

func (in *input) itemID(rec *record, key string, item *fastjson.Value) uint64 {
	switch text := item.GetStringBytes(); {
	case item.Type() != fastjson.TypeString:
		return in.parseID(rec, key, item.MarshalTo(nil))
	case isInteger(string(text)): // quoted to get it past JavaScript's floats
		return in.parseID(rec, key, text)
	default:
		return in.namedID(appendString(nil, strings.ToValidUTF8(string(text), "\uFFFD")))
	}
}

// parseIDs reads ids between commas. Plain digits, the bulk of every trace, take the short way.
func (in *input) parseIDs(rec *record, key string, list []byte) {
	ids := in.ids
	for i := 0; i < len(list) && rec.err == nil; i++ {
		if list[i] == ' ' {
			i++
		}
		first, id := i, uint64(0)
		for ; i < len(list) && list[i]-'0' < 10; i++ {
			id = id*10 + uint64(list[i]-'0')
		}
		const safeDigits = 19
		if i == first || i-first > safeDigits || i < len(list) && list[i] != ',' {
			text, _, _ := bytes.Cut(list[first:], []byte(","))
			id, i = in.parseID(rec, key, bytes.TrimSpace(text)), first+len(text)
		}
		ids = append(ids, id)
	}
	in.ids = ids
}

func (in *input) parseID(rec *record, key string, text []byte) uint64 {
	text = bytes.TrimSuffix(text, []byte(".0"))
	if !bytes.HasPrefix(text, []byte("-")) {
		if id, err := strconv.ParseUint(string(text), 10, 64); err == nil {
			return id
		}
	}
	id, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		if isInteger(string(text)) { // wider than 64 bits
			return in.namedID(text)
		}
		switch number, err := strconv.ParseFloat(string(text), 64); {
		case err != nil || number != math.Trunc(number):
			rec.fail(key, "want whole numbers or strings, not %.40q", text)
		case math.Abs(number) > 1<<53:
			rec.fail(key, "%.40s has lost digits as a float; write ids as integers or strings", text)
		default:
			id = int64(number)
		}
	}
	in.Trace.IDFormat.Signed = in.Trace.IDFormat.Signed || id < 0
	return uint64(id)
}

// namedID returns the id for one that is not a 64-bit number, given its JSON text.
func (in *input) namedID(text []byte) uint64 {
	id, names := xxhash.Sum64(text), in.Trace.IDFormat.Names
	if _, ok := names[id]; !ok {
		names[id] = string(text)
	}
	return id
}
