package record

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/recording"
)

// Log rotation copies or compresses a file and then empties or removes it, which destroys the rows
// written in between. So the latest rows are kept in memory, up to these limits.
const (
	recentTime     = time.Minute
	maxRecentBytes = 32 << 20
)

// An output writes rows to whichever file is at a path, and loses none when that
// is rotated. A row refers only to rows in its own file.
type output struct {
	path    string
	file    *file
	encoder *recording.Encoder
	tally   *tally

	recent      []recentRow
	recentBytes int64
	// unconfirmed counts the rows at the end of recent that were written since the file was last seen at its path.
	unconfirmed int
}

type recentRow struct {
	recording.Row // whole
	written       time.Time
}

// write adds a row from Encoder.EncodeWhole.
func (o *output) write(row recording.Row) error {
	if err := o.follow(); err != nil {
		return err
	}
	if err := o.add(row); err != nil {
		return err
	}
	_ = o.follow() // the row is kept, and the next call tries again
	return nil
}

func (o *output) add(row recording.Row) error {
	if err := files.WriteJSONLine(o.file, o.encoder.Shorten(row)); err != nil {
		o.encoder.Forget()
		return err
	}
	if o.file.regular {
		o.recent = append(o.recent, recentRow{row, time.Now()})
		o.recentBytes += rowSize(&row)
		o.unconfirmed++
	}
	return nil
}

// follow moves on to the file that is at the path now. It fails if there is none to write to.
func (o *output) follow() error {
	state := o.file.state()
	if state == inPlace {
		o.unconfirmed = 0
		o.forgetOldRows()
		if o.file.Name() == o.path {
			return nil
		}
	}
	next, err := openFile(o.path, o.file.keyID)
	switch {
	case err == nil:
	case state == inPlace:
		return nil
	case state == renamed:
		o.tally.notice("rename", fmt.Sprintf("%v; rows still go to the file that was renamed", err))
		o.forgetOldRows()
		return nil
	default:
		if next, err = o.openSubstitute(state, err); err != nil {
			return err
		}
	}

	again := o.recent[len(o.recent)-min(o.unconfirmed, len(o.recent)):]
	if state == removed || state == overwritten {
		again = withoutCopied(o.recent, o.path, o.file.keyID)
	}
	o.file.Close() // a failed write has been reported already
	o.file, o.recent, o.recentBytes, o.unconfirmed = next, nil, 0, 0
	o.encoder.Forget()
	for _, row := range again {
		if err := o.add(row.Row); err != nil && row.DroppedRows == 0 {
			o.tally.drop(recording.DropWrite, err.Error())
		}
	}
	return nil
}

// openSubstitute opens a file beside the path, which now holds something else. If
// the old file was removed, its rows are copied there.
func (o *output) openSubstitute(state fileState, cause error) (*file, error) {
	extension := filepath.Ext(o.path)
	substitute, err := openFile(strings.TrimSuffix(o.path, extension)+time.Now().Format("-20060102-150405")+extension, o.file.keyID)
	if err != nil {
		return nil, cause
	}
	if state == removed {
		if err := substitute.addAllOf(o.file); err != nil {
			o.tally.notice("rescue", fmt.Sprintf("the rows of the file that was replaced could not be saved: %v", err))
		}
	}
	o.tally.notice("substitute", fmt.Sprintf("%v; the recording goes on in %s", cause, substitute.Name()))
	return substitute, nil
}

func (o *output) forgetOldRows() {
	for len(o.recent) > 0 && (o.recentBytes > maxRecentBytes || time.Since(o.recent[0].written) > recentTime) {
		o.recentBytes -= rowSize(&o.recent[0].Row)
		o.recent[0] = recentRow{}
		o.recent = o.recent[1:]
	}
}

// withoutCopied returns the rows that are in no recording in path's folder, compressed or not. If a copy
// is elsewhere or cannot be read, the only harm is that some rows appear twice.
func withoutCopied(rows []recentRow, path string, keyID recording.Hash) []recentRow {
	if len(rows) == 0 {
		return nil
	}
	missing := make(map[recording.Hash]bool)
	for _, row := range rows {
		missing[row.ID] = true
	}
	const coarsestClock = 2 * time.Second // of a file system
	folder := filepath.Dir(path)
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() || entry.Name() == filepath.Base(path) {
			continue
		}
		if len(missing) > 0 && rows[0].written.Sub(info.ModTime()) < coarsestClock {
			removeIDsIn(filepath.Join(folder, entry.Name()), keyID, missing)
		}
	}
	return slices.DeleteFunc(rows, func(row recentRow) bool { return !missing[row.ID] })
}

// removeIDsIn deletes from ids those of a file's complete rows, if the file is a recording under the key.
func removeIDsIn(path string, keyID recording.Hash, ids map[recording.Hash]bool) {
	content, err := files.Open(path)
	if err != nil {
		return
	}
	defer content.Close()
	start, text := rowStart(keyID), bufio.NewReader(content)
	if head, _ := text.Peek(len(start)); !bytes.Equal(head, start) {
		return
	}
	start = append(start, `,"row":"`...)
	for {
		line, err := text.ReadBytes('\n')
		if err != nil {
			return
		}
		var id recording.Hash
		if rest, found := bytes.CutPrefix(line, start); found && id.UnmarshalText(rest[:min(len(rest), 16)]) == nil {
			delete(ids, id)
		}
	}
}

// rowSize returns about how much memory a row holds.
func rowSize(row *recording.Row) int64 {
	size := 512 + 8*(len(row.ReplyCalls)+len(row.ReplyLines)+len(row.UserLines))
	for _, parts := range [][]recording.Part{row.Parts, row.ReplyParts} {
		for i := range parts {
			size += 96 + 8*len(parts[i].Chunks)
		}
	}
	return int64(size)
}
