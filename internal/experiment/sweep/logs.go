package sweep

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/files"
)

// secrets collects every secret that the servers may have been given: by the run's
// requests, by their commands and by their environment.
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
	// This keeps the log's mode. It has no context, as it must also be done after Ctrl-C.
	return files.Create(context.Background(), path, func(clean io.Writer) error {
		for lines := bufio.NewReader(log); ; {
			line, readErr := lines.ReadString('\n')
			if _, err := io.WriteString(clean, secrets.Hide(line)); err != nil || errors.Is(readErr, io.EOF) {
				return err
			} else if readErr != nil {
				return readErr
			}
		}
	})
}
