package trace

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/load/workload"
)

// scope returns the space of hash ids with a name. Saving keeps the name, so
// that files converted one by one can be read together without sharing ids.
func (l *loader) scope(name string) workload.Scope {
	scope, ok := l.scopes[name]
	if !ok {
		scope = l.tree.NewScope()
		l.scopes[name], l.trace.IDFormat.Scopes[scope] = scope, name
	}
	return scope
}

// setPrefix gives a row the prefix that the hash ids under key spell out.
func (l *loader) setPrefix(r *row, rec *record, key string, scope workload.Scope) {
	if ids := l.hashIDs(rec, key); rec.err == nil {
		r.prefix, r.blocks = l.tree.Insert(scope, nil, ids), len(ids)
	}
}

// hashIDs returns the ids under key, valid until the next call.
func (l *loader) hashIDs(rec *record, key string) []uint64 {
	l.ids = l.ids[:0]
	list := rec.lookup(key)
	switch {
	case list == nil:
	case list.Type() == fastjson.TypeString: // from quoteIDLists, or a CSV cell
		l.parseIDs(rec, key, bytes.Trim(list.GetStringBytes(), "[] \t\r\n"))
	case list.Type() == fastjson.TypeArray:
		for _, item := range list.GetArray() {
			l.ids = append(l.ids, l.itemID(rec, key, item))
		}
	case len(rec.scalar(key)) > 0:
		rec.fail(key, "want a list, not %.40s", rec.scalar(key))
	}
	return l.ids
}

func (l *loader) itemID(rec *record, key string, item *fastjson.Value) uint64 {
	switch text := item.GetStringBytes(); {
	case item.Type() != fastjson.TypeString:
		return l.parseID(rec, key, item.MarshalTo(nil))
	case isInteger(string(text)): // quoted to get it past JavaScript's floats
		return l.parseID(rec, key, text)
	default:
		return l.namedID(appendString(nil, strings.ToValidUTF8(string(text), "\uFFFD")))
	}
}

// parseIDs reads ids between commas. Plain digits, the bulk of every trace, take the short way.
func (l *loader) parseIDs(rec *record, key string, list []byte) {
	ids := l.ids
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
			id, i = l.parseID(rec, key, bytes.TrimSpace(text)), first+len(text)
		}
		ids = append(ids, id)
	}
	l.ids = ids
}

func (l *loader) parseID(rec *record, key string, text []byte) uint64 {
	text = bytes.TrimSuffix(text, []byte(".0"))
	if !bytes.HasPrefix(text, []byte("-")) {
		if id, err := strconv.ParseUint(string(text), 10, 64); err == nil {
			return id
		}
	}
	id, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		if isInteger(string(text)) { // wider than 64 bits
			return l.namedID(text)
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
	l.trace.IDFormat.Signed = l.trace.IDFormat.Signed || id < 0
	return uint64(id)
}

// namedID returns the id for one that is not a 64-bit number, given its JSON text.
func (l *loader) namedID(text []byte) uint64 {
	id, names := xxhash.Sum64(text), l.trace.IDFormat.Names
	if _, ok := names[id]; !ok {
		names[id] = string(text)
	}
	return id
}

// extend returns a prefix of so many blocks: prefix, and then ids that extend
// has not used before, counting up from above base.
func (l *loader) extend(prefix *workload.Node, blocks int, base uint64) *workload.Node {
	l.ids = l.ids[:0]
	for range blocks - prefix.Len() {
		l.lastID++
		l.ids = append(l.ids, base+l.lastID)
	}
	return l.tree.Insert(workload.Global, prefix, l.ids)
}
