package formats

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"

	"github.com/turnload/turnload/internal/files"
)

var (
	errOpenCodeDatabase = errors.New("OpenCode's database cannot be read")
	errOtherDatabase    = errors.New("this is an SQLite database, but not OpenCode's; export it as JSON Lines or CSV")
)

// openCodeRows makes of each row the JSON file that older versions kept. It reads no other table: some hold credentials.
const openCodeRows = `
SELECT json_object('id', id, 'projectID', project_id, 'parentID', parent_id, 'time', json_object('created', time_created)) FROM session
UNION ALL SELECT '{"id":' || json_quote(id) || ',"sessionID":' || json_quote(session_id) || ',' || substr(data, 2) FROM message
UNION ALL SELECT '{"id":' || json_quote(id) || ',"sessionID":' || json_quote(session_id) || ',"messageID":' || json_quote(message_id) || ',' || substr(data, 2) FROM part`

const sqliteHeader = "SQLite format 3\x00"

// isDatabase reports whether a path is that of an SQLite file.
func isDatabase(path string) bool {
	if traceFileName.MatchString(filepath.Base(path)) {
		return false
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := readPiece(file, make([]byte, len(sqliteHeader)))
	return string(head) == sqliteHeader
}

// openOpenCodeDatabase returns the sessions, messages and parts in a database as JSON Lines.
func openOpenCodeDatabase(path string) io.ReadCloser {
	text, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := writeOpenCodeRows(writer, path)
		if err != nil && !errors.Is(err, errOtherDatabase) && strings.HasPrefix(filepath.Base(path), "opencode") {
			err = fmt.Errorf("%w: %w", errOpenCodeDatabase, err)
		}
		writer.CloseWithError(err)
	}()
	return databaseText{text, done}
}

type databaseText struct {
	*io.PipeReader
	done chan struct{}
}

// Close waits for the database to be closed, as a process loses its locks on a file when it closes that a second time.
func (t databaseText) Close() error {
	defer func() { <-t.done }()
	return t.PipeReader.Close()
}

func writeOpenCodeRows(text io.Writer, path string) error {
	return readDatabase(path, func(ctx context.Context, conn *sql.Conn) error {
		var columns int
		const known = `SELECT (SELECT count(*) FROM pragma_table_info('session') WHERE name = 'project_id') + (SELECT count(*) FROM pragma_table_info('part') WHERE name = 'message_id')`
		if err := conn.QueryRowContext(ctx, known).Scan(&columns); err != nil {
			return err
		} else if columns != 2 {
			return errOtherDatabase
		}
		result, err := conn.QueryContext(ctx, openCodeRows)
		if err != nil {
			return err
		}
		defer result.Close()
		buffered := bufio.NewWriterSize(text, headSize)
		for result.Next() {
			var row string
			if err := result.Scan(&row); err != nil {
				return err
			}
			if _, err := fmt.Fprintln(buffered, row); err != nil {
				return err
			}
		}
		return errors.Join(result.Err(), buffered.Flush())
	})
}

// readDatabase reads a database that its program may have open. A plain read-only connection
// would create the write-ahead log and its index, or write to the index. This changes no file.
func readDatabase(path string, read func(context.Context, *sql.Conn) error) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	before, err := os.Stat(path)
	if err != nil {
		return err
	}
	options, locks := "immutable=1", false
	if hasLog := files.Exists(path + "-wal"); hasLog && files.Exists(path+"-shm") {
		options, locks = "mode=ro&readonly_shm=1&_pragma=busy_timeout(10000)", true
	} else if hasLog { // a copy without the index, which is then built in memory
		options = "mode=ro&vfs=unix-none&_pragma=locking_mode(exclusive)"
	}
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: path}).EscapedPath()+"?"+options)
	if err != nil {
		return err
	}
	defer db.Close()
	ctx := context.Background() // the reader ends the work by closing its pipe
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = conn.Raw(func(driver any) error { // else closing removes an empty log
		_, err := driver.(sqlite.FileControl).FileControlPersistWAL("main", 1)
		return err
	})
	if err != nil {
		return err
	}
	err = read(ctx, conn)
	if after, statErr := os.Stat(path); !locks && statErr == nil && !after.ModTime().Equal(before.ModTime()) {
		return errors.New("it changed while it was read; try again")
	}
	return err
}
