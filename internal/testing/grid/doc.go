// Package grid compares the routing policies in virtual time, over workloads,
// cluster sizes, loads and workers. It holds only benchmarks and their tests;
// docs/grid.md describes the method.
package grid
