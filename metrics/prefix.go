package metrics

// A PrefixChange says how the client of real traffic changed what its session had sent before.
type PrefixChange string

// The changes.
const (
	ChangeTools      PrefixChange = "tools" // a tool's definition, or their order
	ChangeSystem     PrefixChange = "system_prompt"
	ChangeReasoning  PrefixChange = "dropped_reasoning" // by the agent or by the chat template
	ChangeCompaction PrefixChange = "compaction"
	ChangeHistory    PrefixChange = "edited_history"
	ChangeModel      PrefixChange = "model"
	ChangeShortened  PrefixChange = "shortened" // all that a log without text shows
)
