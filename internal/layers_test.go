package internal

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/turnload/turnload/"

// layers is the tree of docs/architecture.md. A package imports only from earlier rows, or from its own folder.
// Where a row names a package, its folder's other packages may stand in other rows.
var layers = [][]string{
	{"internal/schema", "internal/stats", "internal/units", "internal/files"},
	{"metrics"},
	{"internal/model"},
	{"internal/wire"},
	{"internal/workload"},
	{"internal/ingest", "internal/client"},
	{"internal/load"},
	{"internal/setup"},
	{"internal/drive/logs"},
	{"internal/drive/proxy", "internal/drive/virtual"},
	{"internal/drive"},
	{"internal/result/folder"},
	{"internal/result/summary"},
	{"internal/result/analysis"},
	{"internal/result/warning"},
	{"internal/result/verdict"},
	{"internal/result"},
	{"internal/experiment"},
	{"trace"},
	{"replay"},
	{"srr", "cmd"},
}

// layerOf returns a package's row and the entry there that names it most exactly.
func layerOf(t *testing.T, pkg string) (row int, entry string) {
	for i, entries := range layers {
		for _, name := range entries {
			if strings.HasPrefix(pkg+"/", name+"/") && len(name) > len(entry) {
				row, entry = i, name
			}
		}
	}
	if entry == "" {
		t.Fatalf("%s is in no layer", pkg)
	}
	return row, entry
}

type sourceFile struct {
	name, pkg, text string
	imports         []string
}

// productFiles returns the Go files of every system's build, but for tests and what only they use.
func productFiles(t *testing.T) (files []sourceFile) {
	root := os.DirFS("..")
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || strings.HasPrefix(name, "internal/testing/") {
			return err
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		file := sourceFile{name: name, pkg: path.Dir(name), text: string(text)}
		for _, spec := range parsed.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			file.imports = append(file.imports, imported)
		}
		files = append(files, file)
		return err
	})
	if err != nil || len(files) < 100 {
		t.Fatalf("read %d files: %v", len(files), err)
	}
	return files
}

func TestImportsPointOneWay(t *testing.T) {
	for _, file := range productFiles(t) {
		row, entry := layerOf(t, file.pkg)
		for _, imported := range file.imports {
			if pkg, ours := strings.CutPrefix(imported, module); ours {
				if otherRow, otherEntry := layerOf(t, pkg); otherRow >= row && otherEntry != entry {
					t.Errorf("%s imports %s", file.name, pkg)
				}
			}
		}
	}
}

func TestOnlyThePublicPackagesGoThroughThemselves(t *testing.T) {
	for _, file := range productFiles(t) {
		if slices.Contains([]string{"trace", "replay", "srr"}, file.pkg) {
			continue
		}
		if found := regexp.MustCompile(`workload\.(Hide|Reveal)\b|"` + module + `(trace|replay|srr)"`).FindString(file.text); found != "" {
			t.Errorf("%s uses %s", file.name, found)
		}
	}
}

func TestTheModelDoesNoIO(t *testing.T) {
	allowed := regexp.MustCompile(`^(` + module + `internal/(model/\w+|schema|stats|units)|github.com/cespare/xxhash/v2|github.com/hashicorp/golang-lru/v2/simplelru` +
		`|bytes|cmp|crypto/md5|container/\w+|encoding/\w+|errors|fmt|iter|maps|math|math/[\w/]+|regexp|slices|sort|strconv|strings|sync|time|unicode)$`)
	clockOrOutput := regexp.MustCompile(`\btime\.(Now|Since|Until|Sleep|After\w*|New\w+|Tick)\(|\bfmt\.F?[pP]rint`)
	for _, file := range productFiles(t) {
		if !strings.HasPrefix(file.pkg, "internal/model/") && file.pkg != "internal/schema" {
			continue
		}
		for _, imported := range file.imports {
			if !allowed.MatchString(imported) {
				t.Errorf("%s imports %s", file.name, imported)
			}
		}
		if found := clockOrOutput.FindString(file.text); found != "" {
			t.Errorf("%s calls %s", file.name, found)
		}
	}
}
