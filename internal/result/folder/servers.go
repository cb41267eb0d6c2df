package folder

import (
	"encoding/json"
	"os"
)

// ServersFile is in the folder of a run whose servers a sweep started.
const ServersFile = "servers.json"

// Servers says, without secrets, how the servers of a run were started.
type Servers struct {
	// Commands are lines for sh, one a server.
	Commands []string `json:"commands"`
	// Env holds their variables, as NAME=value.
	Env []string `json:"env"`
}

// Servers returns the run's ServersFile, which is empty if there is none that can be read.
func (r *Run) Servers() (servers Servers) {
	if text, err := os.ReadFile(r.Path(ServersFile)); err == nil {
		_ = json.Unmarshal(text, &servers)
	}
	return servers
}
