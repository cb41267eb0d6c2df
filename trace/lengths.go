package trace

// The formats in this file give lengths and times, but no hash ids.

// decodeAzure reads a row of the Azure LLM inference traces.
func (l *loader) decodeAzure(rec *record) {
	r := l.add(rec.at)
	r.start = rec.instant("TIMESTAMP", l.unit())
	r.input, r.output = rec.count("ContextTokens"), rec.count("GeneratedTokens")
	r.standalone = true
}

// decodeBurstGPT reads a BurstGPT row. Only the newer files have sessions and reply times.
func (l *loader) decodeBurstGPT(rec *record) {
	r := l.add(rec.at)
	r.start, r.service = rec.instant("Timestamp", l.unit()), rec.duration("Elapsed time", l.unit())
	r.input, r.output = rec.count("Request tokens"), rec.count("Response tokens")
	r.session, r.label = rec.id("Session ID"), rec.id("Log Type")
	r.standalone = r.session == ""
}

// decodeTraceLab reads one model call of a TraceLab trace. It has no time of
// its own, so it starts at its earliest event.
func (l *loader) decodeTraceLab(rec *record) {
	r := l.add(rec.at)
	r.input, r.output = rec.count("input_tokens_total"), rec.count("output_tokens")
	r.session, r.start = rec.id("session_id"), maxClock
	r.standalone = r.session == ""
	rec.each("timing_events", func() { r.start = min(r.start, rec.instant("timestamp", l.unit())) })
	if r.start == maxClock {
		rec.fail("timing_events", "empty, so the call has no time")
	}
}
