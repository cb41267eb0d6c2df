// Package bench measures the turnload command as a process, beside the last release
// or a floor: a client that opens the same streams and only reads their bytes. It holds only
// benchmarks, which docs/performance.md describes.
package bench
