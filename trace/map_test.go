package trace

import (
	"strings"
	"testing"
)

func TestMap(t *testing.T) {
	for name, test := range map[string]struct {
		text, mapping, note string
		want                []string
	}{
		"CSV with a title, dates, and a unit in a column's name": {
			"Gateway export\nWhen;Chat;In;Out;Latency (ms);Team\n2026-03-01 10:00:00;a;100;5;1500;x\n2026-03-01 10:00:04;a;200;5;900;x\n",
			"timestamp=when,session_id=chat,input_length=in,output_length=out,service_time=Latency (ms)",
			"service_time taken as milliseconds\nkeys that are not played: \"Team\"",
			[]string{"a: 1 100+5 @0s, 2 200+5 @4s*"}},
		"dotted paths, and native keys under their own names": {
			`{"timestamp":1,"usage":{"in":10},"gen.out":[3]}` + "\n" + `{"timestamp":3.5,"usage":{"in":20},"gen.out":[4]}`,
			"input_length=usage.in, output_length=gen.out.0", "times taken as seconds, so they span 2.5s",
			[]string{"1: 1 10+3 @0s", "2: 2 20+4 @2.5s"}},
		"a row for each item of a list": {
			`{"t":0,"batch":[{"p":10,"o":1},{"p":20,"o":2}]}` + "\n" + `{"t":2,"batch":[{"p":30,"o":3}]}`,
			"timestamp=t,input_length=batch.p,output_length=batch.o", "",
			[]string{"1: 1 10+1 @0s", "2: 2 20+2 @0s", "3: 3 30+3 @2s"}},
		"a chat_id that names the conversation": {
			"chat_id,timestamp,input_length,output_length\nc,0,10,1\nc,5,20,1\n", "session_id=chat_id", "",
			[]string{"c: 1 10+1 @0s, 2 20+1 @5s*"}},
		"a number for the missing reply length, and no times": {
			`{"input_length":600,"hash_ids":[1,2]}`, "output_length=256", "no timestamps", []string{"1: 1 600+256 @0s"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := mustParse(t, test.text, Options{Map: test.mapping})
			requireOutline(t, w, test.want...)
			requireNote(t, w, test.note)
			requireRoundTrip(t, w)
		})
	}
}

func TestMapRefusals(t *testing.T) {
	const text = "ts,in,out,chat\n0,10,1,a\n"
	for mapping, want := range map[string]string{
		"in":                          "want KEY=COLUMN",
		"in=input_length":             `"in" is no native key`,
		"turn=a,turn=b":               "turn comes twice",
		"input_length=in":             "output_length: missing",
		"input_length=i,timestamp=ts": `with the keys "ts, in, out, chat"`,
		"input_length=in,output_length=out,session_id=chta": `no row has "chta"`,
		"input_length=in,output_length=out,timestamp=time":  "timestamp: missing",
	} {
		requireRefusal(t, text, Options{Map: mapping}, want)
	}
	requireRefusal(t, "timestamp,in,output_length\n46095.4166,1,1\n46096.25,1,1\n", Options{Map: "input_length=in"}, "a spreadsheet's day numbers")
}

func TestUnknownFileSuggestsAMapThatReadsIt(t *testing.T) {
	for text, want := range map[string]string{
		"ts,in,out,chat\n0,10,1,a\n": "timestamp=ts,input_length=in,output_length=out,session_id=chat",
		`{"event":"done","created":5,"usage":{"prompt_tokens":10,"completion_tokens":1}}`: "timestamp=created,input_length=usage.prompt_tokens,output_length=usage.completion_tokens",
		`{"timestamp":0,"requests":[{"Prompt Len":10,"Output Len":1}]}`:                   "'timestamp=timestamp,input_length=requests.Prompt Len,output_length=requests.Output Len'",
		`{"arrival":0,"chat_id":"c","input_tokens":10,"output_tokens":1}`:                 "timestamp=arrival,input_length=input_tokens,output_length=output_tokens,session_id=chat_id",
	} {
		requireRefusal(t, text, Options{}, "Options.Map "+want)
		if got := mustParse(t, text, Options{Map: strings.Trim(want, "'")}).Totals(); got.Input != 10 || got.Output != 1 {
			t.Errorf("%s: got %+v", want, got)
		}
	}
	requireRefusal(t, `{"input_len $(id)":1,"output_len'":2}`, Options{}, "Options.Map input_length=COLUMN,output_length=COLUMN")
	requireRefusal(t, `{"timestamp":0,"input_length":10}`, Options{}, "output_length=COLUMN and Options.TimeUnit ms")
}
