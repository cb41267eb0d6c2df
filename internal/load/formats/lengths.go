package formats

// The formats in this file give lengths and times, but no hash ids.

// decodeAzure reads a row of the Azure LLM inference traces.
func decodeAzure(in *input, rec *record) {
	r := in.Add(rec.at)
	r.Start = rec.instant("TIMESTAMP", in.unit)
	r.Input, r.Output = rec.count("ContextTokens"), rec.count("GeneratedTokens")
	r.Standalone = true
}

// decodeBurstGPT reads a BurstGPT row. Only the newer files have sessions and reply times.
func decodeBurstGPT(in *input, rec *record) {
	r := in.Add(rec.at)
	r.Start, r.Service = rec.instant("Timestamp", in.unit), rec.duration("Elapsed time", in.unit)
	r.Input, r.Output = rec.count("Request tokens"), rec.count("Response tokens")
	r.Session, r.Type = rec.id("Session ID"), rec.id("Log Type")
	r.Standalone = r.Session == ""
}

// decodeTraceLab reads one model call of a TraceLab trace. It has no time of
// its own, so it starts at its earliest event.
func decodeTraceLab(in *input, rec *record) {
	r := in.Add(rec.at)
	r.Input, r.Output = rec.count("input_tokens_total"), rec.count("output_tokens")
	r.Session, r.Start = rec.id("session_id"), maxClock
	r.Standalone = r.Session == ""
	rec.each("timing_events", func() { r.Start = min(r.Start, rec.instant("timestamp", in.unit)) })
	if r.Start == maxClock {
		rec.fail("timing_events", "empty, so the call has no time")
	}
}
