package record

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/turnload/turnload/internal/ingest/recording"
)

// loadKey reads a key from a file of hex digits. If there is no such file, it
// makes one with a new key, which only its owner can read.
func loadKey(path string) (key recording.Key, created bool, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		rand.Read(key[:])
		return key, true, saveKey(path, key)
	}
	if err != nil {
		return key, false, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 1<<10))
	if err != nil {
		return key, false, err
	}
	raw, err := hex.AppendDecode(nil, bytes.Trim(text, "\ufeff \t\r\n"))
	if err != nil || len(raw) != len(key) {
		return key, false, fmt.Errorf("%s does not hold a key of %d hex digits", path, 2*len(key))
	}
	restrictToOwner(file) // as a copy from another machine may need
	return recording.Key(raw), false, nil
}

func saveKey(path string, key recording.Key) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%x\n", key)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		os.Remove(path)
		return err
	}
	return nil
}
