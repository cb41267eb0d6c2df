package sweep

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestAPlanReadsTheSameHoweverItIsSaved(t *testing.T) {
	const plain = "repeats: 2\ndefaults:\n  max-turns: 8\n  rate: 1\ncells:\n  - name: a\n    rate: 2\n"
	for _, text := range []string{
		plain, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), "# title\n---\n" + strings.ReplaceAll(plain, "\n", "\n\n"),
		strings.NewReplacer("max-turns", "Max_Turns", "cells", "CELLS", "rate", "--rate").Replace(plain),
		`{"repeats": "2", "cells": [{"name": "a", "max-turns": "8", "rate": 2, "trace": null}]}`,
	} {
		plan, err := ReadPlan(testenv.Lines(t, text))
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(plan.Repeats, " ", plan.Cells[0].Name)
		for _, s := range plan.Cells[0].Settings {
			got += fmt.Sprint(" ", s.Flag, s.Values)
		}
		if got != "2 a max-turns[8] rate[2]" {
			t.Errorf("%q reads as %s", text, got)
		}
	}
}

func TestMistakesInAPlan(t *testing.T) {
	for text, want := range map[string]string{
		"":                                        "empty",
		"[[cells]]\nname = \"a\"":                 "YAML",
		"- a":                                     "key: value",
		"repeats: 2":                              "needs cells",
		"rate: 2\ncells: [{name: a}]":             `line 1: a plan has repeats, defaults and cells, not "rate"`,
		"repeats: 1.5\ncells: [{name: a}]":        "whole number",
		"cells: [{rate: 1}]":                      "needs a name",
		"cells: [{name: ../up}]":                  "needs a name",
		"cells: [{name: a},\n {name: A}]":         `line 2: two cells are named "A"`,
		"cells: [{name: a, rate: 1, Rate: 2}]":    "rate is given twice",
		"cells: [{name: a, header: [{a: b}]}]":    "in quotes",
		"cells: [{name: a}]\n---\ncells: [{}]":    "one document",
		strings.Repeat("# padding\n", 1<<20/10+1): "at most 1 MiB",
	} {
		if _, err := ReadPlan(testenv.Lines(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v, want %q", text, err, want)
		}
	}
}

func TestTheShippedPlansRead(t *testing.T) {
	for name, cells := range map[string]int{"policies.yaml": 5, "prefill-routing.yaml": 2} {
		if plan, err := ReadPlan(filepath.Join("..", "..", "..", "docs", "plans", name)); err != nil || len(plan.Cells) != cells {
			t.Errorf("%s: %v, %v", name, plan, err)
		}
	}
}
