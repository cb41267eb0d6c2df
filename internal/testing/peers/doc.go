// Package peers measures turnload beside other load generators, on one load and
// one server. It holds only benchmarks, which docs/performance.md describes.
package peers
