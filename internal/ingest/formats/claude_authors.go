package formats

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/valyala/fastjson"
)

// A claudeAuthor is who caused a row. Claude Code logs much as the user's that no person wrote.
type claudeAuthor uint8

const (
	byAgent claudeAuthor = iota
	byPerson
	// bySlash is a person's slash command. If output byCommand follows, as for /model, it went to no model.
	bySlash
	byCommand
)

// then returns who has asked for the next reply, once another row has come.
func (a claudeAuthor) then(next claudeAuthor) claudeAuthor {
	switch {
	case a == byPerson || next == byAgent:
		return a
	case next == byCommand:
		return byAgent
	}
	return next
}

// claudeAuthorOf tells who caused a row of a main agent.
func claudeAuthorOf(rec *record, kind string) claudeAuthor {
	row := rec.object
	switch kind {
	case "system":
		if string(row.Get("subtype").GetStringBytes()) == "local_command" {
			return byCommand
		}
	case "attachment": // what was typed while the agent worked
		queued := row.Get("attachment")
		if string(queued.GetStringBytes("type")) == "queued_command" && !queued.GetBool("isMeta") {
			return claudeAuthorOfText(queued.Get("prompt"), queued.Get("origin"))
		}
	case "user":
		flagged := slices.ContainsFunc([]string{"isMeta", "isCompactSummary", "isVisibleInTranscriptOnly"}, func(key string) bool { return row.Get(key).GetBool() })
		if !flagged && string(row.Get("promptSource").GetStringBytes()) != "system" {
			return claudeAuthorOfText(row.Get("message").Get("content"), row.Get("origin"))
		}
	}
	return byAgent
}

// claudeAuthorOfText goes by how a message starts, since only newer versions state its origin.
func claudeAuthorOfText(content, origin *fastjson.Value) claudeAuthor {
	if origin.GetObject() != nil && string(origin.GetStringBytes("kind")) != "human" {
		return byAgent
	}
	blocks, author := content.GetArray(), byAgent
	if len(content.GetStringBytes()) > 0 {
		blocks = []*fastjson.Value{content}
	}
	for _, block := range blocks {
		text := bytes.TrimSpace(cmp.Or(block.Get("text"), block).GetStringBytes())
		starts := func(prefixes ...string) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(text, []byte(prefix)) })
		}
		switch {
		case string(block.GetStringBytes("type")) == "tool_result":
			return byAgent
		case starts("<local-command-std", "<bash-std"):
			return byCommand
		case starts("<command-name>", "<command-message>"):
			return bySlash
		case starts("<system-reminder>") && bytes.HasSuffix(text, []byte("</system-reminder>")):
		case !starts("<task-notification>", "<bash-notification>", "<agent-notification>", "<teammate-message", "<local-command-caveat>", "<bash-input>",
			"[Request interrupted by user", "Stop hook feedback:", "This session is being continued from a previous conversation"):
			author = byPerson
		}
	}
	return author
}
