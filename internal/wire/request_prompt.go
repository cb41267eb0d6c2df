package wire

import (
	"bytes"
	"errors"
	"math"
	"slices"
)

var errPromptType = errors.New("must be a string, a list of token ids (whole numbers from 0), or a list of either")

// ReadPrompt reads a prompt that is text, token ids, or a list of either.
func (r *Request) ReadPrompt(value []byte) error {
	r.IDs, r.Text, r.Prompts = nil, nil, 1
	if ids, flat := appendIDs(nil, value); flat {
		r.IDs = ids
	} else if err := r.readPrompts(value); err != nil {
		return err
	}
	if len(r.IDs)+len(r.Text) == 0 {
		return errors.New("is empty")
	}
	return nil
}

// readPrompts reads a string, or a list of prompts.
func (r *Request) readPrompts(value []byte) error {
	list, isList := bytes.CutPrefix(value, []byte("["))
	if !isList {
		return r.appendText(value)
	}
	for ; ; r.Prompts++ {
		end := valueEnd(list)
		prompt := bytes.Trim(list[:end], jsonSpace)
		if ids, ok := appendIDs(r.IDs, prompt); ok {
			r.IDs = ids
		} else if err := r.appendText(prompt); err != nil {
			return err
		}
		if string(list[end:]) == "]" {
			return nil
		}
		list, isList = bytes.CutPrefix(list[end:], []byte(","))
		if !isList {
			return errInvalidJSON
		}
	}
}

func (r *Request) appendText(value []byte) error {
	if !bytes.HasPrefix(value, []byte(`"`)) {
		return errPromptType
	}
	text, err := Field{Value: value}.parse()
	r.Text = append(r.Text, text.GetStringBytes()...)
	return err
}

// appendIDs appends a JSON list of token ids. If list is anything else it returns nil and false.
func appendIDs(ids []uint32, list []byte) ([]uint32, bool) {
	last := len(list) - 1
	if last < 1 || list[0] != '[' || list[last] != ']' {
		return nil, false
	}
	if skipSpace(list, 1) == last {
		return ids, true
	}
	ids = slices.Grow(ids, bytes.Count(list, []byte(","))+1)
	for i := 1; ; i++ { // the closing bracket stops every scan
		i = skipSpace(list, i)
		start, id := i, uint64(0)
		for ; list[i]-'0' <= 9 && id <= math.MaxUint32; i++ {
			id = 10*id + uint64(list[i]-'0')
		}
		if i == start || id > math.MaxUint32 || (list[start] == '0' && i > start+1) {
			return nil, false
		}
		ids = append(ids, uint32(id))
		i = skipSpace(list, i)
		if i == last {
			return ids, true
		}
		if list[i] != ',' {
			return nil, false
		}
	}
}

func skipSpace(text []byte, i int) int {
	for text[i] <= ' ' && (text[i] == ' ' || text[i] == '\n' || text[i] == '\r' || text[i] == '\t') {
		i++
	}
	return i
}
