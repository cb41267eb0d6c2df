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

// A display is one line redrawn on a terminal, and plain lines elsewhere. It
// writes from a goroutine of its own and drops what a stalled reader cannot
// take, so that it never holds up a record.
type display struct {
	terminal *os.File // nil if there is none
	lines    chan string
	written  chan struct{}
	shownAt  time.Time
}

func newDisplay(w io.Writer) *display {
	d := &display{lines: make(chan string, 64), written: make(chan struct{})}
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

func (d *display) write(text string) {
	if d.terminal != nil {
		text = eraseLine + text
	}
	select {
	case d.lines <- text:
	default:
	}
}

// say writes a line that stays. Any goroutine may call it.
func (d *display) say(line string) { d.write(line + "\n") }

// status shows a line that the next replaces. Without a terminal it is written
// only now and then, or if it is news. A narrow terminal loses parts from the
// second on.
func (d *display) status(news bool, parts ...string) {
	line := strings.Join(parts, " | ")
	if d.terminal == nil {
		if news || time.Since(d.shownAt) >= plainInterval-time.Second/2 {
			d.shownAt = time.Now()
			d.say(line)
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

// close clears the display, and waits a moment for it to be written.
func (d *display) close() {
	if d.terminal != nil {
		d.write("")
	} else {
		d.say("")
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
