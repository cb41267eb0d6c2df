package traffic

import (
	"slices"
	"time"

	"github.com/turnload/turnload/internal/wire"
)

const (
	// An agent goes on by itself within agentPause, and no person answers within reflex.
	agentPause = 10 * time.Second
	reflex     = time.Second
)

// findTasks marks the calls that start a task. An agent's log has told which those are. Elsewhere the messages do.
func (s *session) findTasks() {
	hashed := 0
	var last, summary *Call
	for _, c := range s.calls {
		if c.hashes != nil {
			hashed++
			c.StartsTask = !c.Summarizes && c.carriesPrompt(last, summary)
		}
		if c.Summarizes {
			summary = c
		} else {
			last, summary = c, nil
		}
	}
	s.startTasksAtSummaries()
	if hashed > 0 && hashed < len(s.calls) || !slices.ContainsFunc(s.calls, func(c *Call) bool { return c.StartsTask }) {
		s.forgetTasks()
	}
}

// forgetTasks keeps a session that cannot tell its tasks from passing as one.
func (s *session) forgetTasks() {
	for _, c := range s.calls {
		c.StartsTask, c.TasksUnknown = false, true
	}
}

// forgetLoneHelpers is for the titles and summaries that could not be put in a session. Among agents,
// a single request without tools is more likely one of those than a person's task.
func forgetLoneHelpers(sessions []*session) {
	var lone []*session
	withTools := 0
	for _, s := range sessions {
		for _, c := range s.calls {
			if c.hashes != nil && c.hashes.prompt.tools != nil {
				withTools++
			} else if c.hashes != nil && len(s.calls) == 1 && s.parent == nil {
				lone = append(lone, s)
			}
		}
	}
	if withTools > len(lone) {
		for _, s := range lone {
			s.forgetTasks()
		}
	}
}

// carriesPrompt reports whether a person has written since last, the conversation's call before c.
// summary is the request for one that lies between them. Either may be nil.
func (c *Call) carriesPrompt(last, summary *Call) bool {
	hasUser, hasResult := c.hashes.prompt.sinceReply()
	if !hasUser || last == nil || last.hashes == nil {
		return hasUser
	}
	before, now := last.hashes.prompt, c.hashes.prompt
	switch {
	case now.messages == before.messages: // a retry
		return false
	case hasResult: // Agents put reminders after the results. It is a person only if the reply to those was given up.
		return now.followsUnanswered() || before.reply != nil && now.reply.messages == before.reply.messages && now.messageBytes() > before.messageBytes()
	case summary != nil && summary.hashes != nil:
		_, midTask := summary.hashes.prompt.sinceReply()
		unattended := summary.Start-last.End() < reflex && c.Start-summary.End() < reflex
		return !midTask && !unattended && len(last.hashes.replyCalls) == 0
	}
	// Without its summary, a compaction in mid-task shows as tool calls that are never answered.
	return len(last.hashes.replyCalls) == 0 || !c.replaces(last) || now.messageBytes() >= before.messageBytes()
}

// startTasksAtSummaries is for an agent that was idle before it asked for a summary. Then a person has
// ordered that, or has written a message that did not fit, and the idle time is no part of the task before.
func (s *session) startTasksAtSummaries() {
	for i, c := range s.calls {
		if !c.Summarizes || i == 0 || c.Start-s.calls[i-1].End() < agentPause {
			continue
		}
		if i+1 == len(s.calls) {
			c.StartsTask = true
		} else if next := s.calls[i+1]; next.StartsTask {
			c.StartsTask, next.StartsTask = true, next.Start-c.End() >= agentPause
		}
	}
}

// sinceReply tells what follows the last assistant message of the prompt that p ends.
func (p *part) sinceReply() (hasUser, hasResult bool) {
	for steps := 0; p != nil && !p.byAssistant() && !p.inPreamble() && steps < maxCandidates; p, steps = p.parent, steps+1 {
		hasUser, hasResult = hasUser || p.kind == wire.PartUser, hasResult || p.kind == wire.PartResult && p.reply != nil
	}
	return hasUser, hasResult
}

// followsUnanswered reports whether the prompt that p ends adds a user message, and no reply, to one that got no token.
func (p *part) followsUnanswered() bool {
	hasUser := false
	for steps := 0; p != nil && !p.byAssistant() && steps < maxCandidates; p, steps = p.parent, steps+1 {
		if p.unanswered && hasUser {
			return true
		}
		hasUser = hasUser || p.kind == wire.PartUser
	}
	return false
}
