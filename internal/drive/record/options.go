package record

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/wire/transport"
)

// Options are the flags of 'turnload record', by whose names its errors go.
type Options struct {
	URL, Out string
	// KeyFile is in the user's configuration folder if it is empty.
	KeyFile string
	proxy.Serving
}

// Tap checks the options, and returns a Tap that still lacks Notify and Observe.
func (o *Options) Tap(getenv func(string) string) (*proxy.Tap, error) {
	switch {
	case o.URL == "" || o.Out == "":
		return nil, errors.New("give --upstream URL and -o FILE")
	case o.Out == "-":
		return nil, errors.New("-o needs a file: standard output is for the recorder's URL")
	case slices.Contains([]string{".gz", ".zst"}, strings.ToLower(filepath.Ext(o.Out))):
		return nil, errors.New("-o: a recording is written uncompressed, so that a kill loses no row; compress it afterwards")
	}
	upstream, err := transport.ParseEndpoint(o.URL)
	if err != nil {
		return nil, fmt.Errorf("--upstream: %w", err)
	}
	tap := &proxy.Tap{Upstream: upstream, Serving: o.Serving}
	return tap, tap.Resolve(getenv)
}

// Open reads the key, or makes it and says so in notices, and starts the Recorder.
func (o *Options) Open(notices io.Writer, notify func(message string)) (*Recorder, error) {
	if o.KeyFile == "" {
		folder, err := os.UserConfigDir()
		if err != nil {
			return nil, fmt.Errorf("there is no place for the key (%w); give --key-file", err)
		}
		o.KeyFile = filepath.Join(folder, "turnload", "record.key")
	}
	key, created, err := loadKey(o.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("--key-file: %w", err)
	}
	if created {
		fmt.Fprintf(notices, "Made a key in %s. Keep it for a restart, and do not share it with the recording.\n", o.KeyFile)
	}
	recorder, err := Open(o.Out, key, notify)
	if errors.Is(err, errOtherKey) {
		return nil, fmt.Errorf("-o: %w; give that key with --key-file, or choose a new file", err)
	} else if err != nil {
		return nil, fmt.Errorf("-o: %w", err)
	}
	return recorder, nil
}
