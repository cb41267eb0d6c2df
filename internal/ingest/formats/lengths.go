package formats

// The formats in this file give lengths and times, but no hash ids of blocks.

// decodeAzure reads a row of the Azure LLM inference traces.
func decodeAzure(in *input, rec *record) {
	r := in.Add(rec.at)
	r.Start = in.timestamp(rec, "TIMESTAMP")
	r.Input, r.Output = rec.count("ContextTokens"), rec.count("GeneratedTokens")
	r.Standalone = true
}

// decodeBurstGPT reads a BurstGPT row. Only the newer files have sessions and reply times.
func decodeBurstGPT(in *input, rec *record) {
	r := in.Add(rec.at)
	r.Start = in.timestamp(rec, "Timestamp")
	r.Service = rec.duration("Elapsed time", in.unit)
	r.Input, r.Output = rec.count("Request tokens"), rec.count("Response tokens")
	r.Session, r.Type = rec.id("Session ID"), rec.id("Log Type")
	r.Standalone = r.Session == ""
	in.sawModel(rec, "Model")
}

// decodeTraceLab reads one model call of a TraceLab trace. It has no time of
// its own, so it starts at its earliest event.
func decodeTraceLab(in *input, rec *record) {
	r := in.Add(rec.at)
	r.Input, r.Output = rec.count("input_tokens_total"), rec.count("output_tokens")
	r.Session, r.Start = rec.id("session_id"), maxClock
	r.Standalone = r.Session == ""
	in.sawModel(rec, "model")
	rec.each("timing_events", func() { r.Start = min(r.Start, rec.instant("timestamp", in.unit)) })
	if r.Start == maxClock {
		rec.fail("timing_events", "empty, so the call has no time")
	}
}

// decodeVidur reads a row of Vidur's traces, of which some give only lengths.
func decodeVidur(in *input, rec *record) {
	if len(in.Rows) == 0 {
		in.Trace.Untimed = rec.lookup("arrived_at") == nil
	}
	r := in.Add(rec.at)
	if !in.Trace.Untimed {
		r.Start = in.timestamp(rec, "arrived_at")
	}
	r.Input, r.Output = rec.count("num_prefill_tokens"), rec.count("num_decode_tokens")
	r.Session = rec.id("session_id")
	r.Standalone = r.Session == ""
}

// A ragPulse decodes RAGPulse's rows. They have Mooncake's keys, but are in
// seconds, and their ids name documents whose lengths are in other files.
type ragPulse struct{}

func isRAGPulse(rec *record) bool { return rec.lookup("hash_ids").GetObject() != nil }

func newRAGPulse() decoder { return ragPulse{} }

func (ragPulse) decode(in *input, rec *record) {
	r := in.Add(rec.at)
	r.Start = in.timestamp(rec, "timestamp")
	r.Input, r.Output = rec.count("input_length"), rec.count("output_length")
	r.Session = rec.id("session_id")
	r.Standalone = r.Session == ""
}

func (ragPulse) finish(in *input) error {
	in.Notef("read as RAGPulse's: times are %s, and hash_ids are not played, as they name documents and not blocks", unitName(in.unit))
	return nil
}
