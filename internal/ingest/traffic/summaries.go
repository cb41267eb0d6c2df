package traffic

// findSummaries marks the requests for a compaction's summary. Their text is hashed, so they are told by what
// follows: a prompt that no longer builds on the conversation.
func (s *session) findSummaries() {
	// last is the conversation's latest call, and helper the longest since that had no tools and led nowhere.
	var last, helper *Call
	for _, c := range s.calls {
		switch {
		case c.hashes == nil:
			continue
		case last == nil:
		case c.hashes.prompt.tools == nil && c.hashes.prompt.agent() != last.hashes.prompt.agent() && !c.hashes.continued:
			if last.End() <= c.Start+endSlack && (helper == nil || c.hashes.prompt.total > helper.hashes.prompt.total) {
				helper = c
			}
			continue
		case !c.replaces(last):
		case last.mayAskForSummary(c) && (helper == nil || helper.hashes.prompt.total < last.hashes.prompt.messageBytes()/8):
			last.Summarizes = true
		case helper != nil && helper.End() <= c.Start+endSlack:
			// So the two around it are of the conversation, though nothing in their messages links them.
			helper.Summarizes, last.hashes.answered, c.hashes.answered = true, true, true
		}
		last, helper = c, nil
	}
}

// replaces reports whether c has another history than the call before it. A person who goes back to an earlier turn keeps the history.
func (c *Call) replaces(last *Call) bool {
	return !c.hashes.continues || c.Previous == last && c.hashes.prompt.messageBytes() < last.hashes.prompt.messageBytes()
}

// mayAskForSummary reports whether c adds an instruction to its conversation, and the agent then goes on at once with less.
func (c *Call) mayAskForSummary(next *Call) bool {
	p := c.hashes.prompt
	hasUser, _ := p.sinceReply()
	answered := next.hashes.continues && next.Previous == c
	return hasUser && p.reply != nil && len(c.hashes.replyCalls) == 0 && !answered &&
		next.hashes.prompt.messageBytes() < p.messageBytes() && next.Start-c.End() < agentPause
}

// messageBytes returns the size of the prompt that p ends, without tools, system prompt and reasoning.
func (p *part) messageBytes() int {
	if p.preamble == nil {
		return p.total - p.reasoning
	}
	return p.total - p.reasoning - p.preamble.total
}
