package sweep

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestALogLosesItsSecretsAndKeepsItsMode(t *testing.T) {
	path, config := filepath.Join(t.TempDir(), "server_0.log"), client.Config{APIKey: "SECRETkey"}
	if err := os.WriteFile(path, []byte("first\nkey SECRETkey\ntorn"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := hideInLog(path, config.Secrets()); err != nil {
		t.Fatal(err)
	}
	text, mode := string(testenv.Must(os.ReadFile(path))), testenv.Must(os.Stat(path)).Mode().Perm()
	if text != "first\nkey "+client.Hidden+"\ntorn" || mode != 0o600 {
		t.Errorf("the log has mode %v, and reads %q", mode, text)
	}
}
