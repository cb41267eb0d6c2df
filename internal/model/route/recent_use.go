package route

import (
	"math"
	"time"
)

const (
	// fadeShare is the part of the caches' retention time in which an unused token's weight falls by a factor of e.
	fadeShare = 0.5
	// promptMemory is about how many requests the mean prompt is taken over.
	promptMemory = 4096
)

// recentUse learns from the requests alone how long prompts are, which prefixes they share, and how much of
// each worker's cache is in use. Every cache is full after a while, but mostly of sessions that have ended.
type recentUse struct {
	blockSize int
	// prompts holds what one cache as large as all the workers' would.
	prompts  *prefixTree
	capacity int // in blocks
	// keptSince is the time of the first request, or once that cache is full, of its oldest block's last use. Its age is the retention time.
	keptSince time.Time
	// fade is the time constant of the weights, in seconds.
	fade float64

	requests   int
	meanPrompt float64
	sets       map[*worker]*fading
}

// fading is a worker's working set as it was at some time.
type fading struct {
	tokens float64
	at     time.Time
}

func newRecentUse(blockSize int) *recentUse {
	return &recentUse{blockSize: blockSize, prompts: newPrefixTree(), sets: make(map[*worker]*fading)}
}

// weight returns how much a token counts in a working set, so long after its last use.
func (u *recentUse) weight(age time.Duration) float64 {
	if u.fade <= 0 || age <= 0 {
		return 1
	}
	return math.Exp(-age.Seconds() / u.fade)
}

// workingSet returns the tokens that were sent to a worker, each weighed by the time since its last use.
// Evicted ones still count, so it exceeds a cache that is too small.
func (u *recentUse) workingSet(w *worker, now time.Time) float64 {
	set := u.sets[w]
	if set == nil {
		set = new(fading)
		u.sets[w] = set
	}
	if w.shadow.blocks == 0 { // it is new, or has been down
		set.tokens = 0
	}
	if now.After(set.at) {
		set.tokens, set.at = set.tokens*u.weight(now.Sub(set.at)), now
	}
	return set.tokens
}

// started gives a prompt's tokens their full weight in its worker's set.
func (u *recentUse) started(l *leg, now time.Time) {
	prompt, w := l.request.Prompt, l.worker
	if u.requests == 0 {
		u.keptSince = now
	}
	u.requests = min(u.requests+1, promptMemory)
	u.meanPrompt += (float64(prompt.Length) - u.meanPrompt) / float64(u.requests)
	u.prompts.add(prompt.Blocks, now)
	if u.prompts.blocks > u.capacity {
		u.prompts.trim(max(u.capacity, 1))
		u.keptSince = u.prompts.oldest().used
	}
	u.fade = fadeShare * now.Sub(u.keptSince).Seconds()

	gain := float64(len(prompt.Blocks))
	last, hit := w.shadow.find(prompt.Blocks)
	for n := last; n.parent != nil; n = n.parent {
		gain -= float64(min(n.end(), hit)-n.start) * u.weight(now.Sub(n.used))
	}
	tokens := u.workingSet(w, now)
	u.sets[w].tokens = tokens + gain*float64(u.blockSize)
}

func (*recentUse) firstToken(*leg, time.Time) {}
func (*recentUse) ended(*leg, time.Time)      {}

// A share is a prefix that so many conversations have in common.
type share struct{ end, conversations int }

// shares divide a prompt, from its whole length down to its shortest and most widely shared prefix.
type shares []share

func (u *recentUse) sharesOf(prompt Prompt) shares {
	s := shares{{prompt.Length, 1}}
	last, hit := u.prompts.find(prompt.Blocks)
	for n := last; n.parent != nil; n = n.parent {
		// One branch does not count, since a conversation that has retried or dropped a turn has two.
		if n.end() <= hit && n.children-1 > s[len(s)-1].conversations {
			s = append(s, share{n.end() * u.blockSize, n.children - 1})
		}
	}
	return s
}

// beyond returns the tokens after a hit, each divided among the conversations that share it. Once
// computed it serves them all, so a system prompt does not draw new sessions to the workers that have it.
func (s shares) beyond(hit int) (tokens float64) {
	for i := len(s) - 1; i >= 0; i-- {
		if s[i].end > hit {
			tokens += float64(s[i].end-hit) / float64(s[i].conversations)
			hit = s[i].end
		}
	}
	return tokens
}
