// Package agents holds the tests of real coding agents, which work through turnload
// record against a real vLLM, and of the replay of what they did, and those
// of the two APIs that they speak.
package agents
