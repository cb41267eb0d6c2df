package traffic

import "github.com/turnload/turnload/internal/wire"

// findTasks marks the prompts that end with a person's message.
func (l *Log) findTasks() {
	for _, c := range l.calls {
		if c.hashes != nil && c.hashes.prompt.kind == wire.PartUser {
			c.StartsTask = true
		}
	}
}
