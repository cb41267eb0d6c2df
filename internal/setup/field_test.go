package setup

import (
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEveryFieldIsDeclaredSoundly(t *testing.T) {
	known := strings.Fields("json yaml flag help arg hidden part only range choices nonempty unit negated list path secret match found compare repeat")
	var keys []string
	for _, f := range Fields() {
		if f.Help == "" || slices.Contains(keys, f.Key) {
			t.Errorf("--%s has no help, or is declared twice", f.Key)
		}
		keys = append(keys, f.Key)
		for _, tag := range regexp.MustCompile(`(?:^|" )(\w+):"`).FindAllStringSubmatch(string(f.tag), -1) {
			if !slices.Contains(known, tag[1]) {
				t.Errorf("--%s has the unknown tag %s", f.Key, tag[1])
			}
		}
		if least, most, bounded := strings.Cut(f.tag.Get("range"), ".."); bounded {
			_, leastErr := f.parse(least)
			_, mostErr := f.parse(most)
			if leastErr != nil || mostErr != nil || f.number(least) >= f.number(most) {
				t.Errorf("--%s has the range %s to %s", f.Key, least, most)
			}
		}
	}
}

// anyText draws a value that a field takes.
func anyText(t *rapid.T, f *Field) string {
	var texts []string
	if least, most, bounded := strings.Cut(f.tag.Get("range"), ".."); bounded {
		texts = []string{least, most}
	}
	texts = slices.Concat(texts, f.choices, []string{"true", "false", "3", "0.1", "0.3333333333333333", "1.5ms", "1h0m0.000000001s", "2.5%", "0.5:10m", "1m:kill:2", "0s:add:decode", "ms", "2026-12-22T09:00"})
	return rapid.SampledFrom(slices.DeleteFunc(texts, func(text string) bool {
		_, err := f.parse(text)
		return err != nil || f.check(f.Key, text) != nil
	})).Draw(t, f.Key)
}

// What a command line or run.json says of a set-up is all of it, whichever fields are set.
func TestASetUpSurvivesItsFlagsAndItsJSON(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		command := rapid.SampledFrom([]Command{SRR, Replay}).Draw(r, "command")
		s := New(command)
		for _, f := range command.Fields() {
			// The plain --block-size never outlives Resolve.
			if !f.has("repeat") && f.Key != "block-size" && rapid.Bool().Draw(r, "set") {
				if err := s.Set(f.Key, anyText(r, f)); err != nil {
					r.Fatal(err)
				}
			}
		}
		if again := given(t, command, strings.Join(s.flags(command), " ")); !reflect.DeepEqual(again, s) {
			r.Fatalf("the flags %s give\n%+v, not\n%+v", s.flags(command), again, s)
		}
		data, err := json.Marshal(s)
		if err != nil {
			r.Fatal(err)
		}
		if again, err := Decode(data); err != nil || !reflect.DeepEqual(again, s) {
			r.Fatalf("%s gives\n%+v (%v), not\n%+v", data, again, err, s)
		}
	})
}

func TestACopyIsNotChangedWithItsOriginal(t *testing.T) {
	const line = "--rate 1 --header A:1 --header B:2 --header C:3 --max-num-seqs 8 --think-scale 2"
	original := resolved(t, SRR, line)
	changed := original
	for key, value := range map[string]string{"header": "D:4", "max-num-seqs": "9", "alpha": "2", "think-scale": "3"} {
		if err := changed.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	changed.SetWorkers(7)
	changed.Unset("rate")
	_ = changed.Public()
	if !reflect.DeepEqual(original.Public(), resolved(t, SRR, line).Public()) || !slices.Equal(original.Headers, []string{"A:1", "B:2", "C:3"}) {
		t.Errorf("the original is now %+v", original)
	}
}

func TestAllFaultsAreReportedTogether(t *testing.T) {
	s := given(t, SRR, "--rate NaN --workers 0 --policy best --salt= --kv-offloading-size -1 --duration 0s --step-logs --slo-target 0.5")
	err := s.Resolve(os.Getenv)
	for _, want := range []string{
		"--rate must be from 1e-6 to 1e6, not NaN", "--workers must be from 1 to 256, not 0", `or unified, not "best"`, "--salt is empty",
		"--kv-offloading-size must be from 0 to 1048576, not -1", "--duration must be from 1ms", "--step-logs needs --virtual", "--slo-target needs an SLO",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in: %v", want, err)
		}
	}
}

func TestAChoiceTakesAnyCaseAndEitherDash(t *testing.T) {
	c := resolved(t, Sim, "--policy Load-Only --fault UNALIGNED_HIT --kv-load-failure-policy Recompute").Cluster
	if e := c.Simulator.Engine; c.Routing.Policy != "load_only" || e.Fault != "unaligned-hit" || !e.RecomputeFailedLoads {
		t.Errorf("got %s, %s and %v", c.Routing.Policy, e.Fault, e.RecomputeFailedLoads)
	}
}
