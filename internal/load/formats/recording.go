package formats

import (
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/load/recording"
	"github.com/turnload/turnload/internal/load/traffic"
	"github.com/turnload/turnload/internal/wire"
)

// A recorded decodes what 'turnload record' writes.
type recorded struct {
	keys            map[recording.Hash]bool
	dropped, failed int
}

func newRecorded() decoder { return &recorded{keys: map[recording.Hash]bool{}} }

func (d *recorded) decode(in *input, rec *record) {
	if version := rec.count("recording"); version != recording.Version {
		rec.fail("recording", "version %d needs a newer turnload; this one reads %d", version, recording.Version)
	}
	row := readRecordingRow(rec)
	start, service := rec.instant("t_unix", time.Second), rec.duration("service_s", time.Second)
	input, cached, output := rec.reported("input_tokens"), rec.reported("cached_tokens"), rec.reported("output_tokens")
	switch {
	case rec.err != nil:
		return
	case row.DroppedRows > 0:
		d.dropped += row.DroppedRows
		return
	case row.Base == 0 && len(row.Parts) == 0 && input == wire.Unreported,
		row.Outcome == "failed", row.Status >= 400,
		row.Outcome != "finished" && row.OutputBytes == 0 && output <= 0:
		d.failed++
		in.logs.SetHashes(nil, row)
		return
	}
	d.keys[row.KeyID] = true
	c := in.logs.Add(rec.at)
	c.Start, c.Service, c.Input, c.Cached, c.Output = start, service, input, cached, output
	c.Session, c.ParentSession = traffic.Name(row.Session), traffic.Name(row.ParentSession)
	c.Model = in.model(rec.str("model"))
	in.logs.SetHashes(c, row)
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
		ReplyCalls: list("reply_calls"), ReplyLines: list("reply_lines"), UserLines: list("user_lines"), BillingLine: one("billing_line"),
		DroppedRows: max(0, rec.reported("dropped_rows")), Status: rec.reported("status"),
		Outcome: rec.id("outcome"), OutputBytes: max(0, rec.lookup("output_bytes").GetInt()),
	}
	if rec.lookup("parts").GetArray() == nil {
		return row
	}
	rec.each("parts", func() {
		part := recording.Part{
			ID: one("id"), Kind: wire.PartKind(rec.id("kind")),
			Bytes: rec.count("bytes"), Chunks: list("chunks"), Call: one("call"),
		}
		if part.ID == 0 || len(part.Chunks) == 0 {
			rec.fail("chunks", "a part needs an id and at least one")
		}
		row.Parts = append(row.Parts, part)
	})
	return row
}

func (d *recorded) finish(in *input) error {
	in.NoteCount(d.dropped, "requests that the recorder could not record")
	in.NoteCount(d.failed, "requests passed over that failed, or ended before their first token")
	if len(d.keys) > 1 {
		in.NoteCount(len(d.keys), "keys in the recording, whose requests share nothing across them")
	}
	return nil
}
