package formats

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/workload"
)

// finish makes requests of the replies of all files.
func (d *claudeCode) finish(in *input) error {
	d.endFile()
	slices.SortStableFunc(d.transcripts, originalFirst)
	in.counts[countedCopies] += findClaudeOriginals(d.transcripts)
	logged := d.settleResults()

	for _, t := range d.transcripts {
		var previous *traffic.Call
		asked := false
		for _, r := range t.replies {
			if r.startsTask, asked = r.startsTask || asked, false; r.original == r && r.prompt() == 0 {
				asked = r.startsTask
				in.counts[countedNoUsage]++
			} else if r.original == r {
				if err := r.addCalls(in, t.claudeAgent, previous); err != nil {
					return err
				}
			}
			previous = cmp.Or(r.original.call, previous)
		}
	}
	d.launchSubagents(in)
	d.rows, d.transcripts = nil, nil // the hash ids, which come next, need the memory

	missing := map[traffic.Name]bool{}
	for _, launch := range d.launches {
		if _, ok := logged[launch.subagent.agentID]; !ok {
			missing[launch.subagent.agentID] = true
		}
	}
	in.NoteCount(len(missing), "skipped subagents whose files were not read, which lie in a folder beside their session's")
	return nil
}

// originalFirst orders transcripts so that a request belongs to the first that holds it, whatever
// the files are called. Unless a row marks the fork, the original is the one whose next reply came first.
func originalFirst(a, b *claudeTranscript) int {
	switch {
	case a.source != b.source:
		return cmp.Compare(a.source, b.source)
	case a.forked && !b.forked:
		return 1
	case b.forked && !a.forked:
		return -1
	}
	for i := range min(len(a.replies), len(b.replies)) {
		if order := cmp.Compare(a.replies[i].end, b.replies[i].end); order != 0 {
			return order
		}
	}
	return cmp.Or(cmp.Compare(len(b.replies), len(a.replies)), cmp.Compare(a.session, b.session))
}

// A claudeCopyKey is a message id and further fields, in all of which only copies of a reply agree.
type claudeCopyKey struct {
	message, uuid, request traffic.Name
	prompt, output         int
	end                    time.Duration
}

// copyKeys returns one key for each kind of copy, since each kind changes other fields.
func (r *claudeReply) copyKeys(idIsReused bool) []claudeCopyKey {
	id, prompt, output := r.messageID, r.prompt(), 0
	if idIsReused { // else a copy may have been made before the final count
		output = r.output()
	}
	keys := []claudeCopyKey{{message: id, prompt: prompt, output: output, end: r.end}}
	if r.firstUUID != 0 {
		keys = append(keys, claudeCopyKey{message: id, uuid: r.firstUUID}, claudeCopyKey{message: id, uuid: r.lastUUID})
	}
	if !idIsReused && r.longID {
		keys = append(keys, claudeCopyKey{message: id, prompt: prompt})
	} else if r.requestID != 0 {
		keys = append(keys, claudeCopyKey{message: id, prompt: prompt, output: output, request: r.requestID})
	}
	return keys
}

// findClaudeOriginals gives each reply its original, and returns how many are copies.
// Those in progress rows are not counted: every subagent has them.
func findClaudeOriginals(transcripts []*claudeTranscript) (copies int) {
	byID := map[traffic.Name][]*claudeReply{}
	for _, t := range transcripts {
		for _, r := range t.replies {
			if r.original = r; !r.isResult {
				byID[r.messageID] = append(byID[r.messageID], r)
			}
		}
	}
	for _, replies := range byID {
		if len(replies) > 1 {
			mergeClaudeCopies(replies)
		}
	}
	for _, t := range transcripts {
		for _, r := range t.replies {
			if t.source != inProgress && (r.repeated || r.original != r) {
				copies++
			}
		}
	}
	return copies
}

// mergeClaudeCopies finds the copies among the replies that have one message id.
func mergeClaudeCopies(replies []*claudeReply) {
	prompts, outputs := map[int]bool{0: true}, map[int]bool{}
	for _, r := range replies {
		prompts[r.prompt()] = true
		if r.finished && r.prompt() > 0 {
			outputs[r.output()] = true
		}
	}
	idIsReused := len(prompts) > 2 || len(outputs) > 1
	originals := map[claudeCopyKey]*claudeReply{}
	for _, r := range replies {
		keys := r.copyKeys(idIsReused)
		if i := slices.IndexFunc(keys, func(key claudeCopyKey) bool { return originals[key] != nil }); i >= 0 {
			r.original = originals[keys[i]]
			r.original.updateUsage(&r.claudeBlock)
			r.original.outputBytes = max(r.original.outputBytes, r.outputBytes)
		}
		for _, key := range keys {
			originals[key] = r.original
		}
	}
}

// settleResults gives a subagent's last request the final count from its result. Progress rows
// leave that request out, so without the subagent's own file the result stands for it.
// It returns the best source of each agent id.
func (d *claudeCode) settleResults() map[traffic.Name]claudeSource {
	type request struct {
		agentID traffic.Name
		prompt  int
	}
	sources, requests := map[traffic.Name]claudeSource{}, map[request]*claudeReply{}
	for _, t := range slices.Backward(d.transcripts) {
		if t.hasRows {
			sources[t.agentID] = t.source
		}
	}
	for _, t := range d.transcripts {
		if t.agentID == 0 {
			continue
		}
		var model traffic.Name
		t.replies = slices.DeleteFunc(t.replies, func(r *claudeReply) bool {
			key := request{t.agentID, r.prompt()}
			switch {
			case r.prompt() == 0:
				return false
			case !r.isResult:
				model = r.iterations[0].model
			case requests[key] != nil:
				requests[key].updateUsage(&r.claudeBlock)
				return true
			case sources[t.agentID] != inProgress:
				return true
			default:
				r.setMissingModels(model)
			}
			requests[key] = r.original
			return false
		})
	}
	return sources
}

// addCalls adds a request for each iteration. They share the reply's time by what they generated.
// previous is the request before it in its transcript.
func (r *claudeReply) addCalls(in *input, agent claudeAgent, previous *traffic.Call) error {
	session := agent.session
	service, generated, newContext := between(r.start, r.end), 0, r.newContext
	after := func(tokens int) time.Duration {
		return workload.Scale(max(0, service), float64(tokens)/float64(r.output()+len(r.iterations)))
	}
	for _, it := range r.iterations {
		start := after(generated)
		generated += max(0, it.output) + 1
		c, err := in.addCall(r.at, r.start+start)
		if c == nil {
			return err
		}
		c.Service = min(service, after(generated)-start)
		c.Model, c.Input, c.Cached, c.Output = it.model, it.input, it.cached, it.output
		if it.advisor { // it has a prompt of its own, and the agent waits for it
			c.Session, c.ParentSession = session+traffic.Name(c.Start)+1, session
			continue
		}
		c.Session, c.NewContext, c.Summarizes = session, newContext, agent.summarizes
		c.StartsTask = r.startsTask && r.call == nil
		if agent.aside {
			c.Class = workload.SideCall
		}
		if previous != nil && previous.Session != session {
			c.Previous = previous
		}
		if len(r.iterations) == 1 {
			c.OutputBytes, c.PartialOutput = r.outputBytes, !r.finished
		}
		r.call, previous, newContext = c, c, it.compaction
	}
	return nil
}

// launchSubagents gives each subagent to the session that plays the request which launched it.
// After a fork, that need not be the session that its rows name.
func (d *claudeCode) launchSubagents(in *input) {
	bySession := map[traffic.Name]*claudeTranscript{}
	for _, t := range d.transcripts {
		if len(t.replies) > 0 && bySession[t.session] == nil {
			bySession[t.session] = t
		}
	}
	for session, t := range bySession {
		launch := d.launches[session]
		parent := cmp.Or(launch.subagent.parent, t.parent)
		if above := bySession[parent]; above != nil {
			earlier := sort.Search(len(above.replies), func(i int) bool { return above.replies[i].start > t.replies[0].start })
			if c := above.replies[max(0, earlier-1)].original.call; c != nil {
				parent = c.Session
			}
		}
		if t.parent != 0 {
			in.logs.Launched(session, traffic.Launch{Parent: parent, Async: launch.async || t.aside})
		}
	}
}
