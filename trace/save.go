package trace

import (
	"context"
	"errors"
	"io"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/load/formats"
)

// Save writes the trace in the native format, in time order, so that the file
// plays as the trace does. A path that ends in .gz or .zst is compressed, and
// "-" is standard output. The file appears whole or not at all.
//
// The result of a Transform cannot be saved.
func (t *Trace) Save(ctx context.Context, path string) error {
	w := t.model()
	if len(w.Sessions) == 0 {
		return errEmpty
	}
	if w.Edited {
		return errors.New("a transformed trace cannot be saved")
	}
	return files.Create(ctx, path, func(file io.Writer) error { return formats.WriteNative(file, w) })
}
