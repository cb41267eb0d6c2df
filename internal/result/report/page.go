package report

import (
	"context"
	"embed"
	"html/template"
	"io"
	"math"
	"strconv"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
)

//go:embed assets
var assets embed.FS

// A page is any of the HTML pages. Go decides all that it says; its script only draws.
type page struct {
	Title, Subtitle string
	Labels          []string
	// Verdict is one line, whose Tone is "good", "bad" or "".
	Verdict, Tone string
	Findings      []string
	Warnings      []folder.Warning
	Tiles         []tile
	Sections      []section
}

// A tile is a headline figure.
type tile struct{ Name, Value, Detail string }

type section struct {
	Title  string
	Panels []panel
}

// A panel shows one of a chart, a table, bars, lanes and code. Without any, it
// shows Missing, which says what would supply the data.
type panel struct {
	Title, Note, Missing string
	Wide                 bool

	Chart *chart
	Table *table
	Bars  []bar
	Lanes *lanes
	Code  string
}

// A bar is a labelled share of a whole. Its Class picks the colour.
type bar struct {
	Label, Value, Class string
	Percent             float64
}

// A chart is drawn by uPlot. Each series has x values of its own, in rising order.
type chart struct {
	X      axis     `json:"x"`
	Y      axis     `json:"y"`
	Series []series `json:"series"`
	Bands  []band   `json:"bands,omitempty"`
}

type axis struct {
	Label string `json:"label"`
	Log   bool   `json:"log,omitempty"`
	// Max fixes the upper end, if it is not 0.
	Max float64 `json:"max,omitempty"`
}

// The styles of a series beside the plain line.
const (
	dots   = "dots"
	dashed = "dashed"
	marked = "marked" // a line through dots
)

type series struct {
	Name  string `json:"name"`
	Style string `json:"style,omitempty"`
	// Colour indexes the palette, or is one of the constants.
	Colour int    `json:"colour"`
	X      floats `json:"x"`
	Y      floats `json:"y"`
}

// The colours that have a meaning.
const (
	grey = -1
	red  = -2
)

func (s *series) add(x, y float64) { s.X, s.Y = append(s.X, x), append(s.Y, y) }

// past returns x, or a hair beyond last if that is more: uPlot keeps one point for each x.
func past(last, x float64) float64 { return max(x, last*(1+2e-7)) }

// A band shades a range of x.
type band struct {
	Name string  `json:"name"`
	From float64 `json:"from"`
	To   float64 `json:"to"`
}

// floats are written with eight digits, and as null where they are not finite.
type floats []float64

func (f floats) MarshalJSON() ([]byte, error) {
	text := []byte{'['}
	for i, x := range f {
		if i > 0 {
			text = append(text, ',')
		}
		if math.IsNaN(x) || math.IsInf(x, 0) {
			text = append(text, "null"...)
		} else {
			text = strconv.AppendFloat(text, x, 'g', 8, 64)
		}
	}
	return append(text, ']'), nil
}

// plot returns a panel with a chart, less its series without a point. If none
// is left, the panel says what is missing.
func plot(title, missing string, c chart) panel {
	all := c.Series
	c.Series = nil
	for _, s := range all {
		for _, y := range s.Y {
			if !math.IsNaN(y) {
				s.Name = clip(plain(s.Name), 60)
				c.Series = append(c.Series, s)
				break
			}
		}
	}
	if c.Series == nil {
		return panel{Title: title, Missing: missing}
	}
	return panel{Title: title, Chart: &c}
}

func (p panel) noted(note string) panel {
	if p.Missing == "" {
		p.Note = note
	}
	return p
}

func (p *page) write(w io.Writer) error {
	asset := func(name string) (string, error) {
		data, err := assets.ReadFile("assets/" + name)
		return string(data), err
	}
	layout, err := template.New("page.html").Funcs(template.FuncMap{
		"plain": plain,
		"text":  asset,
		"style": func(name string) (template.CSS, error) {
			text, err := asset(name)
			return template.CSS(text), err
		},
		"script": func(name string) (template.JS, error) {
			text, err := asset(name)
			return template.JS(text), err
		},
	}).ParseFS(assets, "assets/page.html")
	if err != nil {
		return err
	}
	return layout.Execute(w, p)
}

// save writes a page whole or not at all, also after Ctrl-C.
func (p *page) save(path string) error { return files.Create(context.Background(), path, p.write) }
