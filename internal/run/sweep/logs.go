package sweep

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/client"
)

// secrets returns what hides all that the servers may have been told in
// confidence: by the run, by their commands and by their environment.
func (s Servers) secrets(config client.Config) client.Secrets {
	config.Redact = slices.Clone(config.Redact)
	variables := make(map[string]string)
	for _, variable := range slices.Concat(os.Environ(), s.Env) {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
		if client.IsSecretName(name) {
			config.Redact = append(config.Redact, value)
		}
		config.Redact = append(config.Redact, client.SecretsIn(value)...)
	}
	for _, command := range s.Commands {
		expanded := os.Expand(command, func(name string) string { return variables[name] })
		config.Redact = slices.Concat(config.Redact, client.SecretsIn(command), client.SecretsIn(expanded))
	}
	return config.Secrets()
}

// hideInLog rewrites a log without its secrets: servers print their arguments as they start.
func hideInLog(path string, secrets client.Secrets) error {
	log, err := os.Open(path)
	if err != nil {
		return err
	}
	defer log.Close()
	clean, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path))
	if err != nil {
		return err
	}
	defer os.Remove(clean.Name())
	in, out := bufio.NewReader(log), bufio.NewWriter(clean)
	for err == nil {
		var line string
		line, err = in.ReadString('\n')
		_, _ = out.WriteString(secrets.Hide(line)) // Flush has the error
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if err := errors.Join(err, out.Flush(), clean.Close()); err != nil {
		return err
	}
	return os.Rename(clean.Name(), path)
}
