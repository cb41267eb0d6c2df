package run

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	// plainInterval is the time between lines where there is no terminal.
	plainInterval = 10 * time.Second
	eraseLine     = "\r\x1b[K"
)

// A Terminal is a writer that would escape what redraws a line, and so names the file behind it.
type Terminal interface {
	io.Writer
	File() *os.File
}

// A Display is one line redrawn on a terminal, and plain lines elsewhere. It
// writes from a goroutine of its own and drops what a stalled reader cannot
// take, so that it never holds up a record.
type Display struct {
	terminal *os.File // nil if there is none
	lines    chan string
	written  chan struct{}
	shownAt  time.Time
}

// NewDisplay returns one that must be closed.
func NewDisplay(w io.Writer) *Display {
	d := &Display{lines: make(chan string, 64), written: make(chan struct{})}
	if t, ok := w.(Terminal); ok && t.File() != nil && term.IsTerminal(int(t.File().Fd())) && os.Getenv("TERM") != "dumb" {
		d.terminal = t.File()
	}
	go func() {
		defer close(d.written)
		for line := <-d.lines; line != ""; line = <-d.lines {
			text, erases := strings.CutPrefix(line, eraseLine)
			if erases {
				fmt.Fprint(d.terminal, eraseLine)
			}
			fmt.Fprint(w, text)
		}
	}()
	return d
}

func (d *Display) write(text string) {
	if d.terminal != nil {
		text = eraseLine + text
	}
	select {
	case d.lines <- text:
	default:
	}
}

// Say writes a line that stays. Any goroutine may call it.
func (d *Display) Say(line string) { d.write(line + "\n") }

// Status shows a line that the next replaces. Without a terminal it is written
// only now and then, or if it is news. A narrow terminal loses parts from the
// second on.
func (d *Display) Status(news bool, parts ...string) {
	line := strings.Join(parts, " | ")
	if d.terminal == nil {
		if news || time.Since(d.shownAt) >= plainInterval-time.Second/2 {
			d.shownAt = time.Now()
			d.Say(line)
		}
		return
	}
	if width, _, err := term.GetSize(int(d.terminal.Fd())); err == nil && width > 1 {
		for len(line) >= width && len(parts) > 2 {
			parts = slices.Delete(parts, 1, 2)
			line = strings.Join(parts, " | ")
		}
		line = line[:min(len(line), width-1)]
	}
	d.write(line)
}

// Close clears the display, and waits a moment for it to be written.
func (d *Display) Close() {
	if d.terminal != nil {
		d.write("")
	} else {
		d.Say("")
	}
	patience := time.After(time.Second)
	select {
	case d.lines <- "": // it ends the goroutine
	case <-patience:
		return
	}
	select {
	case <-d.written:
	case <-patience:
	}
}
