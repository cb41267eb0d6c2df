// Package published derives the constants of package predict from measurements that others have
// published, and measures the predictions' errors on them. It holds only benchmarks and tests,
// which need those files. docs/models.md has their sources, the method and the figures.
package published
