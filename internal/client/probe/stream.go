package probe

import (
	"context"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

const (
	// Under this, the whole of a reply cannot be told from its first token.
	noticeableWait = 25 * time.Millisecond
	// streamTries replies decide by majority, since a busy machine may bunch or spread the tokens of one.
	streamTries = 5
)

func (e exchange) ttft() time.Duration { return e.FirstToken.Sub(e.Dispatch) }
func (e exchange) span() time.Duration { return e.LastToken.Sub(e.FirstToken) }

// isSpread reports whether the tokens came one after another, and not in a burst.
func (e exchange) isSpread() bool {
	return e.span() >= time.Duration(max(e.Events, 8))*client.FastestStep || e.span() >= max(e.ttft(), noticeableWait)
}

// checkStreams starts with a reply that fits in the smallest usual buffer, 4 KiB,
// and asks for longer ones only from a server that is too fast to tell.
func (p *prober) checkStreams(ctx context.Context) Finding {
	for _, tokens := range []int{8, 64, 512} {
		tokens = max(2, min(tokens, p.contextLimit()-shortPrompt-1))
		var spread, held []exchange
		for range streamTries {
			switch e := p.send(ctx, p.freshPrompt(shortPrompt), tokens); {
			case !e.answered():
				return Fail.because("A request for %d tokens failed: %s", tokens, e.Message)
			case e.isSpread():
				spread = append(spread, e)
			case e.ttft() >= noticeableWait && max(e.Events, e.Tokens()) >= tokens:
				held = append(held, e)
			}
			if len(spread) > streamTries/2 {
				return Pass.because("%d events came one after another, over %v.", spread[0].Events, rounded(spread[0].span()))
			}
			if len(held) > streamTries/2 {
				return Fail.because("After %v of silence, all %d tokens came within %v. Something buffers the stream, so TTFT and TPOT "+
					"would be false. Turn off buffering and compression in any gateway (nginx: proxy_buffering off).",
					rounded(held[0].ttft()), tokens, rounded(held[0].span()))
			}
		}
	}
	return Unknown.because("The replies were over too soon to tell a stream from a buffer.")
}

// checkDelayedACK looks for a server that, on a reused connection, holds the first token until the
// client's delayed ACK 40 ms later. Its result is empty if it finds no such delay.
func (p *prober) checkDelayedACK(ctx context.Context) Finding {
	const tries, minDelay = 15, 15 * time.Millisecond
	if p.server.ClosesAfterStream() {
		return Finding{}
	}
	unpooled, err := client.New(p.config, true)
	if err != nil {
		return Finding{}
	}
	unpooled.Close() // so that it keeps no connection
	var onReused, onNew []time.Duration
	for try := 1; try <= tries; try++ {
		reused, opened := p.send(ctx, p.freshPrompt(shortPrompt), 2), p.sendWith(ctx, unpooled, p.freshPrompt(shortPrompt), 2)
		if reused.Events == 0 || opened.Events == 0 {
			return Finding{}
		}
		onReused, onNew = append(onReused, reused.ttft()), append(onNew, opened.ttft())
		slices.Sort(onReused)
		slices.Sort(onNew)
		if try >= streamTries && onReused[try/2]-onNew[0] < minDelay {
			return Finding{}
		}
	}
	// A busy machine delays any request, and the kernel sends some ACKs at once, so not all tries agree.
	if onReused[tries/5]-onNew[tries/2] < minDelay {
		return Finding{}
	}
	return Fail.because("The first token came after %v on a reused connection, and after %v on a new one. The server holds it for the "+
		"client's delayed ACK, which is in every TTFT. Use a version that sets TCP_NODELAY, or --header 'Connection: close' to measure without the hold.",
		rounded(onReused[tries/2]), rounded(onNew[tries/2]))
}

func rounded(d time.Duration) time.Duration { return d.Round(100 * time.Microsecond) }

func (p *prober) checkLengths(ctx context.Context) Finding {
	last := p.send(ctx, p.freshPrompt(shortPrompt), max(1, min(100, p.contextLimit()-shortPrompt-1)))
	longest := 0
	for _, e := range p.history {
		const advice = "The server must honour max_tokens and ignore_eos, or a run generates other load than its trace; check --server and any gateway."
		switch {
		case e.Kind == metrics.KindLengthMismatch:
			return Fail.because("A request %s %s", e.Message, advice)
		case !e.answered() || e.Tokens() == wire.Unreported:
		case e.Tokens() < e.asked && !p.client.ForcesLength() && p.server != wire.OpenAI:
			return Unknown.because("A request asked for %d tokens and got %d, since these %s requests cannot force a length. "+
				"A run says what share of its planned output it got.", e.asked, e.Tokens(), p.api.Name())
		case e.Tokens() != e.asked:
			return Fail.because("A request asked for %d tokens and got %d. %s", e.asked, e.Tokens(), advice)
		default:
			longest = max(longest, e.asked)
		}
	}
	switch {
	case !last.answered():
		return Fail.because("A request for %d tokens failed: %s", last.asked, last.Message)
	case longest == 0:
		return Unknown.because("The server counts no tokens in its streams. It should honour stream_options.include_usage.")
	}
	return Pass.because("Replies of 1 to %d tokens all had the length asked for.", longest)
}

func (p *prober) checkTokenIDs() Finding {
	if p.api.TakesMessages() {
		return Unknown.because("Not tried: --api %s sends no token ids.", p.api.Name())
	}
	answered := slices.DeleteFunc(slices.Clone(p.history), func(e exchange) bool { return !e.answered() })
	for _, e := range answered {
		// A server may put one start token before the ids.
		if counted := e.Usage.Prompt; counted != wire.Unreported && counted != e.length && counted != e.length+1 {
			return Fail.because("A prompt of %d token ids was counted as %d tokens, so it was not taken as ids. Use --api chat.", e.length, counted)
		}
	}
	if !slices.ContainsFunc(answered, func(e exchange) bool { return e.IDCount > 0 }) {
		return Unknown.because("Prompts of token ids are accepted, but no generated ids came back in the %s dialect, so a run "+
			"cannot feed replies into later turns. Check --server, or use --api chat.", p.server)
	}
	return Pass.because("Prompts of token ids are accepted, and the generated ids come back.")
}
