package formats

import (
	"strconv"
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire"
)

const countedUnrecorded = "requests that the recorder could not record"

// A recordingDecoder decodes what 'turnload record' writes.
type recordingDecoder struct {
	keys      map[recording.Hash]bool
	seen      map[rowIdentity]bool
	models    map[recording.Hash][]byte
	lastStart time.Duration
}

// A rowIdentity is the same for the copies of a row, and for no two requests.
type rowIdentity struct {
	key, id, session, model recording.Hash
	// promptEnd is the prompt's last part. A row with an id may be written again on another base.
	promptEnd, base                recording.Hash
	start, service                 time.Duration
	input, output, status, dropped int
	// after is the start of the request before a count of dropped rows. Two counts from one burst may differ in nothing else.
	after time.Duration
}

func newRecordingDecoder() decoder {
	return &recordingDecoder{keys: map[recording.Hash]bool{}, seen: map[rowIdentity]bool{}, models: map[recording.Hash][]byte{0: nil}}
}

// modelLabel stands for a model, of whose name a recording has only a hash.
func (d *recordingDecoder) modelLabel(model recording.Hash) []byte {
	if _, known := d.models[model]; !known {
		d.models[model] = []byte("model" + strconv.Itoa(len(d.models)))
	}
	return d.models[model]
}

// repeats reports whether a row has been read before.
func (d *recordingDecoder) repeats(row *recording.Row, start, service time.Duration, input, output int) bool {
	identity := rowIdentity{
		key: row.KeyID, id: row.ID, session: row.Session, model: row.Model, promptEnd: row.Base,
		start: start, service: service, input: input, output: output, status: row.Status, dropped: row.DroppedRows,
	}
	if len(row.Parts) > 0 {
		identity.promptEnd = row.Parts[len(row.Parts)-1].ID
	}
	if row.ID == 0 {
		identity.base = row.Base
	}
	if row.DroppedRows == 0 {
		d.lastStart = start
	} else if row.ID == 0 {
		identity.after = d.lastStart
	}
	repeats := d.seen[identity]
	d.seen[identity] = true
	return repeats
}

func (d *recordingDecoder) decode(in *input, rec *record) {
	if version := rec.count("recording"); version != recording.Version {
		rec.fail("recording", "version %d needs a newer turnload; this one reads %d", version, recording.Version)
	}
	row := readRecordingRow(rec)
	start, service := rec.instant("t_unix", time.Second), rec.duration("service_s", time.Second)
	input, cached, output := rec.reported("input_tokens"), rec.reported("cached_tokens"), rec.reported("output_tokens")
	ending := rows.Ending{Outcome: schema.Outcome(row.Outcome), HTTPStatus: max(0, row.Status)}
	switch {
	case rec.err != nil:
		return
	case d.repeats(row, start, service, input, output):
		if row.DroppedRows == 0 {
			in.counts[countedRepeats]++
		}
		in.logs.SetHashes(nil, row)
		return
	case row.DroppedRows > 0:
		in.counts[countedUnrecorded] += row.DroppedRows
		return
	case row.Base == 0 && len(row.Parts) == 0 && input == wire.Unreported,
		row.Outcome == "failed", row.Status >= 400,
		row.Outcome != "finished" && row.OutputBytes == 0 && output <= 0:
		in.logs.Unanswered(row)
		model := d.modelLabel(row.Model) // in any case, so that a trace and a report have the same labels
		in.failed("skipped requests that failed, or ended before their first token", func() {
			in.logs.Failed(rows.Failure{At: rec.at, Ending: ending, Start: start, Service: service, Model: in.Model(model)}, traffic.Name(row.Session), row)
		})
		return
	}
	d.keys[row.KeyID] = true
	c := in.logs.Add(rec.at)
	c.Start, c.Service, c.Input, c.Cached, c.Output = start, service, input, cached, output
	c.Session, c.ParentSession = traffic.Name(row.Session), traffic.Name(row.ParentSession)
	c.Model = in.model(d.modelLabel(row.Model))
	in.logs.SetHashes(c, row)
	if answer := in.AnswerTo(c.Row); answer != nil {
		answer.Ending, answer.TTFT = ending, rec.duration("ttft_s", time.Second)
	}
}

// readRecordingRow reads a row's hashes and outcome.
func readRecordingRow(rec *record) *recording.Row {
	hash := func(key string, value *fastjson.Value) (h recording.Hash) {
		if value != nil && value.Type() != fastjson.TypeNull {
			if err := h.UnmarshalText(value.GetStringBytes()); err != nil {
				rec.fail(key, "%v", err)
			}
		}
		return h
	}
	one := func(key string) recording.Hash { return hash(key, rec.lookup(key)) }
	list := func(key string) []recording.Hash {
		items := rec.lookup(key).GetArray()
		hashes := make([]recording.Hash, len(items))
		for i, item := range items {
			hashes[i] = hash(key, item)
		}
		return hashes
	}
	row := &recording.Row{
		KeyID: one("key_id"), Session: one("session"), ParentSession: one("parent_session"), Base: one("base"),
		ID: one("row"), Model: one("model"), Response: one("response"),
		PreviousResponse: one("previous_response"), Conversation: one("conversation"), HistoryAfter: one("history_after"),
		ReplyCalls: list("reply_calls"), ReplyLines: list("reply_lines"), UserLines: list("user_lines"), BillingLine: one("billing_line"),
		DroppedRows: max(0, rec.reported("dropped_rows")), Status: rec.reported("status"),
		Outcome: rec.id("outcome"), OutputBytes: max(0, rec.lookup("output_bytes").GetInt()),
	}
	parts := func(key string) (parts []recording.Part) {
		if rec.lookup(key).GetArray() == nil {
			return nil
		}
		rec.each(key, func() {
			part := recording.Part{
				ID: one("id"), Kind: wire.PartKind(rec.id("kind")),
				Bytes: rec.count("bytes"), Chunks: list("chunks"), Call: one("call"),
			}
			if part.ID == 0 || len(part.Chunks) == 0 {
				rec.fail("chunks", "a part needs an id and at least one")
			}
			parts = append(parts, part)
		})
		return parts
	}
	row.Parts, row.ReplyParts = parts("parts"), parts("reply_parts")
	return row
}

func (d *recordingDecoder) finish(in *input) error {
	if len(d.keys) > 1 {
		in.NoteCount(len(d.keys), "keys in the recording, whose requests share nothing across them")
	}
	return nil
}
