package worker

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/model/engine"
)

// AppendWords tokenizes text, at one token a word.
func AppendWords(tokens []uint32, text []byte) []uint32 {
	for word := range bytes.FieldsSeq(text) {
		tokens = append(tokens, wordToken(word))
	}
	return tokens
}

// appendJSONWords counts no punctuation, so that JSON which a client has written anew keeps its tokens.
func appendJSONWords(tokens []uint32, text []byte) []uint32 {
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`{}[]":,`, r) }) {
		tokens = append(tokens, wordToken(word))
	}
	return tokens
}

// AppendArgument appends a generated token to the arguments of a tool call.
// The first is their one key, and the others are the words of its value.
func AppendArgument(text []byte, token uint32, first, last bool) []byte {
	if first {
		text = fmt.Appendf(text, `{"t%d":"`, token)
	} else {
		text = AppendWord(text, token)
	}
	if last {
		text = append(text, `"}`...)
	}
	return text
}

// AppendWord appends a generated token as a word that wordToken reads back.
func AppendWord(text []byte, token uint32) []byte {
	return strconv.AppendUint(append(text, " t"...), uint64(token), 10)
}

func wordToken(word []byte) uint32 {
	if len(word) > 1 && word[0] == 't' && '1' <= word[1] && word[1] <= '9' {
		if token, err := strconv.Atoi(string(word[1:])); err == nil && engine.FirstToken <= token && token < engine.EndToken {
			return uint32(token)
		}
	}
	return engine.FirstToken + uint32(xxhash.Sum64(word)%(engine.EndToken-engine.FirstToken))
}
