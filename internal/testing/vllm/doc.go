// Package vllm starts a real vLLM for tests, and holds the tests of turnload on it.
//
// The API server, tokenizer, chat template, tool parser, scheduler, prefix cache,
// metrics and KV connectors are vLLM's own. Only the worker, in python/, is ours: a
// step sleeps 10 ms and 20 µs a token and returns whole words, and the KV bytes are
// zeros. So counts are exact, and latencies are not a GPU's.
package vllm
