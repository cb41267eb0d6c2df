package profile

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestEveryVersionIsReadAndWrittenWhole(t *testing.T) {
	for version := 1; version <= Version; version++ {
		p, err := Read(fmt.Sprintf("../../../testdata/profiles/v%d.yaml", version))
		if err != nil {
			t.Fatal(err)
		}
		if p.Settings["block-size"] != "32" || p.Settings["async-scheduling"] != "true" || p.Measured.MaxRunning != 8 || *p.Error.TTFT != 0.3 {
			t.Errorf("version %d reads as %+v", version, p)
		}
		var text bytes.Buffer
		if err := p.Write(&text); err != nil {
			t.Fatal(err)
		}
		if again, err := parse(text.Bytes()); err != nil || !reflect.DeepEqual(again.Settings, p.Settings) || !reflect.DeepEqual(again.Fit, p.Fit) {
			t.Errorf("%s reads back as %+v, %v", &text, again, err)
		}
	}
}

func TestWrongFilesAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "not an engine profile",
		"engine_profile: 1\nsettings:\n\ta: 1": "line 3: found character that cannot start any token; look for a tab",
		"a,b\n1,2\n":                           "not an engine profile",
		"cells: [1]":                           "not an engine profile",
		"engine_profile: 2\nnew: 1":            "has version 2",
		"engine_profile: 1\nstep-time: 5ms":    "line 2: unknown key step-time",
		"engine_profile: 1\nsettings: {a: 1, a: 2}":     "already defined",
		"engine_profile: 1\nerror: {ttft: .nan}":        "must be a share",
		"engine_profile: 1\nmeasured: {max_prompt: -1}": "must not be negative",
		strings.Repeat("#", maxSize+1):                  "over 64 KiB",
	} {
		if _, err := parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
}
