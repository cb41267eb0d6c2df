package formats

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/rows"
)

var (
	// An agent's own folders: for a working directory, a session or a message.
	agentFolder = regexp.MustCompile(`^(\.|-|[A-Za-z]--|(ses|msg)_\w{20})`)
	// A folder for a program, a purpose or a machine, alone or among other words.
	sortingWord = regexp.MustCompile(`(?i)(^|[^a-z0-9])(claude|claudecode|codex|pi|opencode|litellm|otel|recordings?|logs?|traces?|(archived_)?sessions?|` +
		`projects?|subagents|agent|storage|message|old|archives?|backups?|(host|node|pod|worker|replica|gpu|day|week|run)[-_]?\d+)($|[^a-z0-9])`)
	datedName = regexp.MustCompile(`^20[23]\d([-_]?\d\d){0,2}($|\D)`)
	// Folders for months and days.
	dateFolders = regexp.MustCompile(`^(\d\d/)+$`)
	agentHome   = regexp.MustCompile(`(^|/)(\.claude|\.codex|\.pi|\.local/share/opencode)/`)
	// Where Claude Code keeps a session and its subagents within a project's folder.
	inClaudeProject = regexp.MustCompile(`^[^/]+($|/subagents/)`)
	// Claude Code's metadata.user_id ends with its session.
	claudeCodeUser = regexp.MustCompile(`^user_([0-9a-f]{16,})_account_([0-9a-f-]*)_session_`)
)

// findPeople gives the requests whose log names no user the top-level subfolder that their file is in.
// It gives none unless there are several of those, and each may be a person's.
func (in *input) findPeople(folder string) {
	absolute, err := filepath.Abs(folder)
	if folder == "" || err != nil {
		return
	}
	if target, err := filepath.EvalSymlinks(absolute); err == nil {
		absolute = target
	}
	owners, names := map[*string]string{}, map[string]bool{}
	for _, r := range in.Rows {
		if r.Person != 0 || owners[r.At.File] != "" {
			continue
		}
		relative, _ := filepath.Rel(folder, *r.At.File) // the file was found under it
		name := ownerOf(filepath.ToSlash(absolute), filepath.ToSlash(relative))
		if name == "" {
			return
		}
		owners[r.At.File], names[name] = name, true
	}
	if len(names) < 2 {
		return
	}
	for _, r := range in.Rows {
		r.Person = cmp.Or(r.Person, in.Person(owners[r.At.File]))
	}
}

// requireMostPeople forgets the people if over a tenth of the requests are nobody's. The few who are named would be given all that load.
func (in *input) requireMostPeople() {
	tree := func(r *rows.Row) string {
		top, _, _ := strings.Cut(r.Session, "/")
		return top
	}
	named, unnamed := map[string]bool{}, 0
	for _, r := range in.Rows {
		if r.Person != 0 && r.Session != "" {
			named[tree(r)] = true
		}
	}
	for _, r := range in.Rows {
		if r.Person == 0 && !named[tree(r)] {
			unnamed++
		}
	}
	if unnamed < len(in.Rows) && 10*unnamed > len(in.Rows) {
		in.NoteCount(unnamed, "requests that name no user, which leaves the number of people unknown")
		for _, r := range in.Rows {
			r.Person = 0
		}
	}
}

// ownerOf returns the first folder of a file's path under a folder, or "" if that is not a person's.
func ownerOf(folder, file string) string {
	first, rest, inSubfolder := strings.Cut(file, "/")
	folders, _ := filepath.Split(file)
	switch {
	case !inSubfolder, agentFolder.MatchString(first), datedName.MatchString(first), agentHome.MatchString(folder + "/"):
		return ""
	case agentHome.MatchString(rest): // a home, whatever it is called
		return first
	case sortingWord.MatchString(first), dateFolders.MatchString(folders), strings.HasPrefix(rest, "subagents/"):
		return ""
	case filepath.Base(folder) == "projects" && inClaudeProject.MatchString(rest):
		return ""
	}
	return first
}

// personName returns a log's user field without what changes from session to session, or "" for a placeholder.
// byClaudeCode says that it is the account or the machine which Claude Code sends.
func personName(field string) (name string, byClaudeCode bool) {
	var account, machine string
	if match := claudeCodeUser.FindStringSubmatch(field); match != nil {
		machine, account = match[1], match[2]
	} else if strings.HasPrefix(field, "{") {
		machine, account = fastjson.GetString([]byte(field), "device_id"), fastjson.GetString([]byte(field), "account_uuid")
	}
	if account+machine != "" {
		return cmp.Or(account, machine), true
	}
	if slices.Contains([]string{"default_user_id", "none", "null", "unknown", "anonymous"}, strings.ToLower(field)) {
		return "", false
	}
	return field, false
}
