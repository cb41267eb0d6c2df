package folder

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"strings"
)

// ServersFile is in the folder of a run whose servers a sweep started.
const ServersFile = "servers.json"

// Servers says how the servers of a run were started.
type Servers struct {
	// Commands are lines for sh, one a server.
	Commands []string `json:"commands"`
	// Env holds their variables, as NAME=value.
	Env []string `json:"env"`
	// Fingerprinted reports that a fingerprint stands for each command and value.
	// The first release kept their text.
	Fingerprinted bool `json:"fingerprinted"`
}

// Fingerprints returns s with a fingerprint for each command and value, any of which may hold a secret.
func (s Servers) Fingerprints() Servers {
	if s.Fingerprinted {
		return s
	}
	prints := Servers{Fingerprinted: true}
	for _, command := range s.Commands {
		prints.Commands = append(prints.Commands, fingerprint("serve", command))
	}
	for _, variable := range s.Env {
		name, value, _ := strings.Cut(variable, "=")
		prints.Env = append(prints.Env, name+"="+fingerprint(name, value))
	}
	return prints
}

// fingerprint tells texts apart. It is slow and short, so that it is of little use for guessing a password.
func fingerprint(name, text string) string {
	const rounds, length = 50_000, 4
	sum, _ := pbkdf2.Key(sha256.New, text, []byte("turnload servers "+name), rounds, length) // only a length can be at fault
	return fmt.Sprintf("[fingerprint %x]", sum)
}

// Servers returns the run's ServersFile, which is empty if there is none that can be read.
func (r *Run) Servers() Servers {
	servers, _ := ReadJSON[Servers](r.Path(ServersFile))
	return servers
}
