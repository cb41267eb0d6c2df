package traffic

import (
	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
)

// noteBillingLines says what Claude Code's billing line costs on a server that
// leaves it in. On such a server, prompts with different lines share only their tools.
func (l *Log) noteBillingLines(calls []*Call, toolTokens func(*Call) int) {
	left := map[recording.Hash]int{}
	for _, c := range calls {
		left[c.hashes.billingLine]++
	}
	count, size := len(calls)-left[0], l.builder.Trace.BlockSize
	if count == 0 {
		return
	}
	var input, stripped, kept float64
	seen, seenWithLine := workload.PrefixSet{}, map[recording.Hash]workload.PrefixSet{}
	for _, c := range calls {
		line, blocks := c.hashes.billingLine, seen.Add(c.Prefix).Len()
		left[line]--
		if seenWithLine[line] == nil && left[line] > 0 {
			seenWithLine[line] = workload.PrefixSet{}
		}
		blocksWithLine := min(blocks, toolTokens(c)/size)
		if same := seenWithLine[line]; same != nil {
			blocksWithLine = max(blocksWithLine, same.Add(c.Prefix).Len())
		}
		if left[line] == 0 {
			delete(seenWithLine, line)
		}
		input, stripped, kept = input+float64(c.Input), stripped+float64(blocks*size), kept+float64(blocksWithLine*size)
	}
	if kept < stripped {
		l.builder.Notef("Claude Code's billing line is left out of %s prompts, as vLLM does. SGLang leaves it in, which takes the ideal hit ratio from %.3f to %.3f, "+
			"unless the agents run with CLAUDE_CODE_ATTRIBUTION_HEADER=0", units.Count(count), stripped/input, kept/input)
	}
}
