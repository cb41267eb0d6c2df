package setup

import (
	"os"
	"strings"
	"testing"
)

// given returns a command's set-up with the flags of a line: --name value, --name=value or --switch.
func given(t *testing.T, command Command, line string) Setup {
	t.Helper()
	s := New(command)
	for words := strings.Fields(line); len(words) > 0; words = words[1:] {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(words[0], "--"), "=")
		f := command.Lookup(name)
		switch {
		case !strings.HasPrefix(words[0], "--"):
			f, value = fieldOf("trace"), words[0]
		case f == nil:
			t.Fatalf("%s has no --%s", command, name)
		case !hasValue && f.IsSwitch():
			value = "true"
		case !hasValue:
			words = words[1:]
			value = words[0]
		}
		if err := s.Set(f.Key, value); err != nil {
			t.Fatalf("--%s: %v", name, err)
		}
	}
	return s
}

func resolved(t *testing.T, command Command, line string) Setup {
	t.Helper()
	s := given(t, command, line)
	if err := s.Resolve(os.Getenv); err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return s
}
