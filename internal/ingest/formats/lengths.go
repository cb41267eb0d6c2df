package formats

import "time"

// The formats in this file give lengths and times, but no hash ids of blocks.

// A lengthKeys decodes the formats that differ only in what they call their fields.
// A key is "" if the format has no such field.
type lengthKeys struct {
	input, output, service, session, label, model string
	// mayBeUntimed is for a format of which some files give only lengths.
	mayBeUntimed bool
}

// format returns a format whose times are seconds, and which is recognized by the key of either length.
func (keys lengthKeys) format(name, timeKey string) *format {
	return &format{name: name, fits: anyKey(keys.input, keys.output), timeKey: timeKey, unit: time.Second, decoder: keys}
}

func (keys lengthKeys) decode(in *input, rec *record) {
	if keys.mayBeUntimed && len(in.Rows) == 0 {
		in.Trace.Untimed = rec.lookup(in.format.timeKey) == nil
	}
	r := in.Add(rec.at)
	if !in.Trace.Untimed {
		r.Start = in.timestamp(rec, in.format.timeKey)
	}
	r.Service = rec.duration(keys.service, in.unit)
	r.Input, r.Output = rec.count(keys.input), rec.count(keys.output)
	r.Session, r.Type = rec.id(keys.session), rec.id(keys.label)
	r.ModelNumber = in.Model(rec.str(keys.model))
}

func (lengthKeys) finish(*input) error { return nil }

// decodeTraceLab reads one model call of a TraceLab trace. It has no time of
// its own, so it starts at its earliest event.
func decodeTraceLab(in *input, rec *record) {
	r := in.Add(rec.at)
	r.Input, r.Output = rec.count("input_tokens_total"), rec.count("output_tokens")
	r.Session, r.Start = rec.id("session_id"), maxClock
	r.ModelNumber, r.StartsTask = in.Model(rec.str("model")), rec.optionalCount("current_user_message_count") > 0
	rec.each("timing_events", func() { r.Start = min(r.Start, rec.instant("timestamp", in.unit)) })
	if r.Start == maxClock {
		rec.fail("timing_events", "empty, so the call has no time")
	}
}

// A ragPulse decodes RAGPulse's rows. They have Mooncake's keys, but are in
// seconds, and their ids name documents whose lengths are in other files.
type ragPulse struct{ lengthKeys }

func isRAGPulse(rec *record) bool { return rec.lookup("hash_ids").GetObject() != nil }

func (ragPulse) finish(in *input) error {
	in.Notef("read as RAGPulse's: times are %s, and hash_ids are not played, as they name documents and not blocks", unitName(in.unit))
	return nil
}
