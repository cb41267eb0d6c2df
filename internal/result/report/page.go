package report

import (
	"context"
	"embed"
	"html/template"
	"io"
	"slices"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
)

//go:embed assets
var assets embed.FS

// A page is any of the HTML pages. Go decides all that it says; its script only draws.
type page struct {
	Title, Subtitle string
	Labels          []string
	// Verdict is one line, whose Tone is "good", "bad", "doubtful" or "".
	Verdict, Tone string
	Findings      []string
	// Facts say what was tested, against what, and to which targets.
	Facts    []fact
	Basis    *basisNote
	Warnings []folder.Warning
	Tiles    []tile
	Sections []section
}

// A tile is a headline figure.
type tile struct{ Name, Value, Detail string }

// Timed reports whether the page has charts over the time of a run.
func (p *page) Timed() bool {
	return slices.ContainsFunc(p.Sections, func(s section) bool {
		return slices.ContainsFunc(s.Panels, func(p panel) bool { return p.Chart != nil && p.Chart.Timed })
	})
}

type section struct {
	Title  string
	Panels []panel
}

// A panel shows one of a chart, a table, bars, slow requests and code. Without any, it
// shows Missing, which says what would supply the data.
type panel struct {
	Title, Note, Missing string
	Wide                 bool
	// PaperNote takes the place of Note in print, where a ranking has only its first rows.
	PaperNote string

	Chart *chart
	Table *table
	Bars  []bar
	Slow  []slowRequest
	Code  string
}

// A bar is a labelled share of a whole. Its Class picks the colour.
type bar struct {
	Label, Value, Class string
	Percent             float64
}

func (p panel) withNote(note string) panel {
	if p.Missing == "" {
		p.Note = note
	}
	return p
}

// asset returns a file of assets as the type that tells the template how to escape it.
func asset[T ~string](name string) (T, error) {
	data, err := assets.ReadFile("assets/" + name)
	return T(data), err
}

func (p *page) write(w io.Writer) error {
	functions := template.FuncMap{"plain": plain, "text": asset[string], "style": asset[template.CSS], "script": asset[template.JS]}
	layout, err := template.New("page.html").Funcs(functions).ParseFS(assets, "assets/page.html")
	if err != nil {
		return err
	}
	return layout.Execute(w, p)
}

// save writes a page whole or not at all, also after Ctrl-C.
func (p *page) save(path string) error { return files.Create(context.Background(), path, p.write) }
